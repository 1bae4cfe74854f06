"""The benchmarks run and report in the promised form. Their figures are not judged here."""

import pytest
from harness import Cli

pytestmark = [pytest.mark.vm, pytest.mark.full, pytest.mark.timeout(600)]


@pytest.mark.parametrize(
    ("name", "count", "promised"),
    [
        ("create", 3, {"snapshot_p90", "pool_p90"}),
        ("exec", 20, {"exec_p90"}),
        ("stream", 1, {"stream_p50"}),
        ("density", 6, {"idle_memory_p90", "warmed_memory_p90", "server_memory_per_sandbox"}),
    ],
)
def test_a_benchmark_reports_its_figures(name, count, promised):
    report = Cli().json("bench", name, "--count", count, timeout=600)
    assert report["driver"] and report["accelerator"]
    figures = {figure["name"]: figure for figure in report["figures"]}
    for figure in map(figures.get, promised):
        assert {"unit", "value", "baseline", "ratio", "target", "met"} <= set(figure)
        assert figure["value"] is not None
