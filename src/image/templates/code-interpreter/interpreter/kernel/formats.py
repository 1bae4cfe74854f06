"""Gives results their further forms: a frame's data, a figure's chart, a list's or dict's JSON."""

import contextlib
import datetime
import functools
import io
import math
from typing import Any

import matplotlib.pyplot
import numpy
import pandas
import PIL.Image
from IPython.core.formatters import BaseFormatter
from IPython.display import display

from .charts import describe_figure, record_box_plots

VALUES_MAX = 1_000_000  # Anything larger is shown as text alone.
DEPTH_MAX = 32


class TooLarge(Exception):
    pass


def to_json(whole: Any, strict: bool = False) -> Any:
    """What JSON cannot hold becomes null or text; with `strict`, an unknown type is TypeError."""
    count = 0

    def convert(value: Any, depth: int) -> Any:
        nonlocal count
        count += 1
        if count > VALUES_MAX or depth > DEPTH_MAX:
            raise TooLarge
        if isinstance(value, numpy.datetime64):
            value = pandas.Timestamp(value)
        elif isinstance(value, numpy.generic):
            value = value.item()
        if value is None or value is pandas.NaT or value is pandas.NA:
            return None
        if isinstance(value, float):
            return value if math.isfinite(value) else None
        if isinstance(value, str | int):
            return value
        if isinstance(value, datetime.date | datetime.time):
            return value.isoformat()
        if isinstance(value, dict):
            return {str(key): convert(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list | tuple | numpy.ndarray):
            return [convert(item, depth + 1) for item in value]
        if strict:
            raise TypeError
        return str(value)

    return convert(whole, 0)


def frame_data(frame: Any) -> Any:
    if frame.size > VALUES_MAX:
        return None
    with contextlib.suppress(TooLarge):
        return to_json({name: column.tolist() for name, column in frame.items()})


def figure_chart(figure: Any) -> Any:
    # A figure that cannot be described still has its picture.
    with contextlib.suppress(Exception):
        return to_json(describe_figure(figure))


def collection_json(collection: Any) -> Any:
    with contextlib.suppress(TooLarge, TypeError):
        return to_json(collection, strict=True)


def add_format(shell: Any, mime_type: str, owner: Any, describe: Any) -> None:
    # A method, since %matplotlib clears whatever formatters have registered for figures.
    method = f"_repr_{mime_type.replace('/', '_')}_"
    setattr(owner, method, describe)
    formatter = BaseFormatter(
        parent=shell.display_formatter, format_type=mime_type, print_method=method
    )
    formatter._return_type = dict
    shell.display_formatter.formatters[mime_type] = formatter


def show_saved_images() -> None:
    """E2B's users get a result for each image that their code saves under a name."""
    save = PIL.Image.Image.save

    @functools.wraps(save)
    def save_and_show(image: Any, fp: Any, *arguments: Any, **options: Any) -> None:
        save(image, fp, *arguments, **options)
        if isinstance(fp, str) and image.mode in ("1", "L", "LA", "P", "RGB", "RGBA"):
            display(image)

    PIL.Image.Image.save = save_and_show


def add_formats(shell: Any) -> None:
    shell.enable_matplotlib("inline")
    add_format(shell, "e2b/data", pandas.DataFrame, frame_data)
    add_format(shell, "e2b/chart", matplotlib.figure.Figure, figure_chart)
    for kind in (list, dict):
        shell.display_formatter.formatters["application/json"].for_type(kind, collection_json)
    record_box_plots()
    show_saved_images()


# Both libraries import much of themselves on first use. Done here, kernels share it.
matplotlib.figure.Figure().savefig(io.BytesIO())
pandas.DataFrame({"a": [1]}).to_html()
