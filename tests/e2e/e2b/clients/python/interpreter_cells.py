import base64

import pytest
from e2b import TimeoutException
from e2b_code_interpreter import Sandbox


@pytest.fixture(scope="module")
def interpreter():
    with Sandbox.create(timeout=600) as created:
        yield created


def test_variables_output_and_errors(interpreter):
    assert interpreter.run_code("x = 20; print('ž')").logs.stdout == ["ž\n"]
    assert Sandbox.connect(interpreter.sandbox_id).run_code("x + 1").text == "21"
    assert interpreter.run_code("x / 0").error.name == "ZeroDivisionError"


def test_a_chart_and_a_table(interpreter):
    chart = interpreter.run_code("import matplotlib.pyplot as plt; plt.plot([1, 3]); plt.show()")
    assert base64.b64decode(chart.results[0].png).startswith(b"\x89PNG")
    table = interpreter.run_code("import pandas; pandas.DataFrame({'a': [1, 2]})")
    assert table.results[0].data == {"a": [1, 2]}


def test_a_timeout_interrupts_the_cell(interpreter):
    with pytest.raises(TimeoutException):
        interpreter.run_code("import time; time.sleep(600)", timeout=1)
    assert interpreter.run_code("6 * 7", timeout=120).text == "42"
