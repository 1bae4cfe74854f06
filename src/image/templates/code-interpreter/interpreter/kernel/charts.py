"""Describes a matplotlib figure as data, in the shapes that E2B's SDKs parse."""

import functools
import re
from collections.abc import Iterable
from typing import Any

import matplotlib.dates
from matplotlib.axes import Axes
from matplotlib.category import StrCategoryConverter
from matplotlib.collections import PathCollection
from matplotlib.container import BarContainer
from matplotlib.patches import Wedge

Chart = dict[str, Any]

POINTS_MAX = 100_000  # in a series


def record_box_plots() -> None:
    """Drawn, a box is only lines, so its statistics are kept on the line of its median."""
    draw = Axes.bxp

    @functools.wraps(draw)
    def draw_and_record(axes: Any, bxpstats: Any, *arguments: Any, **options: Any) -> Any:
        artists = draw(axes, bxpstats, *arguments, **options)
        for median, statistics in zip(artists["medians"], bxpstats, strict=False):
            median.box_statistics = statistics
        return artists

    Axes.bxp = draw_and_record


def scale_of(axis: Any) -> str:
    converter = axis.get_converter() if hasattr(axis, "get_converter") else axis.converter
    if isinstance(converter, StrCategoryConverter):
        return "categorical"
    if "Date" in type(converter).__name__:
        return "datetime"
    return str(axis.get_scale())


def axis_values(axis: Any, numbers: Iterable[float]) -> list[Any]:
    """Turns positions on an axis back into what was plotted."""
    scale = scale_of(axis)
    if scale == "datetime":
        return [matplotlib.dates.num2date(number).isoformat() for number in numbers]
    if scale == "categorical":
        return list(map(axis.get_major_formatter(), numbers))
    return [float(number) for number in numbers]


def label_at(axis: Any, position: float) -> str:
    for tick, label in zip(axis.get_ticklocs(), axis.get_ticklabels(), strict=False):
        if abs(tick - position) < 1e-6 and label.get_text():
            return str(label.get_text())
    return f"{position:g}"


def series_name(artist: Any, fallback: str) -> str:
    """Labels that matplotlib makes up start with an underscore."""
    label = artist.get_label()
    return str(label) if label and not label.startswith("_") else fallback


def titles(x_axis: Any, y_axis: Any) -> Chart:
    chart: Chart = {}
    for name, axis in (("x", x_axis), ("y", y_axis)):
        label = axis.get_label_text()
        unit = re.search(r"\s\((.+?)\)|\[(.+?)\]", label)
        chart[f"{name}_label"] = label or None
        chart[f"{name}_unit"] = unit and (unit[1] or unit[2])
    return chart


def point_chart(kind: str, axes: Any, series: list[tuple[str, Any]]) -> Chart:
    chart = {"type": kind, "elements": [], **titles(axes.xaxis, axes.yaxis)}
    for name, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
        chart[f"{name}_scale"] = scale_of(axis)
        chart[f"{name}_ticks"] = axis_values(axis, axis.get_ticklocs())
        chart[f"{name}_tick_labels"] = [label.get_text() for label in axis.get_ticklabels()]
    for label, points in series:
        if len(points) > POINTS_MAX:
            raise ValueError("too many points")
        xs, ys = axis_values(axes.xaxis, points[:, 0]), axis_values(axes.yaxis, points[:, 1])
        chart["elements"].append({"label": label, "points": list(zip(xs, ys, strict=True))})
    return chart


def bar_chart(axes: Any, groups: list[Any]) -> Chart:
    upright = groups[0].orientation != "horizontal"
    along, across = (axes.xaxis, axes.yaxis) if upright else (axes.yaxis, axes.xaxis)
    ticks = along.get_ticklocs()
    elements = []
    for number, group in enumerate(groups):
        for index, (bar, value) in enumerate(zip(group, group.datavalues, strict=True)):
            box = bar.get_bbox()
            middle = (box.x0 + box.x1 if upright else box.y0 + box.y1) / 2
            # The bars of a group stand beside their tick.
            if len(ticks) == len(group) and abs(ticks[index] - middle) < 0.5:
                middle = ticks[index]
            name = series_name(group, f"Group {number}")
            elements.append({"label": label_at(along, middle), "group": name, "value": value})
    return {"type": "bar", "elements": elements, **titles(along, across)}


def box_chart(axes: Any, medians: list[Any]) -> Chart:
    (x0, _), (x1, _) = medians[0].get_xydata()
    along, across = (axes.xaxis, axes.yaxis) if x0 != x1 else (axes.yaxis, axes.xaxis)
    names = {
        "min": "whislo",
        "first_quartile": "q1",
        "median": "med",
        "third_quartile": "q3",
        "max": "whishi",
        "outliers": "fliers",
    }
    elements = [
        {"label": label_at(along, line.get_xydata()[:, int(x0 == x1)].mean())}
        | {ours: line.box_statistics.get(theirs) for ours, theirs in names.items()}
        for line in medians
    ]
    return {"type": "box_and_whisker", "elements": elements, **titles(along, across)}


def pie_chart(wedges: list[Any]) -> Chart:
    # Matplotlib works out the angles in single precision.
    elements = [
        {"label": w.get_label(), "angle": round(abs(w.theta2 - w.theta1), 4), "radius": w.r}
        for w in wedges
    ]
    return {"type": "pie", "elements": elements}


def describe_contents(axes: Any) -> Chart:
    if medians := [line for line in axes.lines if hasattr(line, "box_statistics")]:
        return box_chart(axes, medians)
    if groups := [group for group in axes.containers if isinstance(group, BarContainer)]:
        return bar_chart(axes, groups)
    if wedges := [patch for patch in axes.patches if isinstance(patch, Wedge)]:
        return pie_chart(wedges)
    if clouds := [cloud for cloud in axes.collections if isinstance(cloud, PathCollection)]:
        series = [(series_name(c, f"Group {i}"), c.get_offsets()) for i, c in enumerate(clouds)]
        return point_chart("scatter", axes, series)
    # Rules such as axhline's are not in the data's coordinates.
    if lines := [line for line in axes.lines if line.get_transform() is axes.transData]:
        series = [(series_name(n, f"Line {i}"), n.get_xydata()) for i, n in enumerate(lines)]
        return point_chart("line", axes, series)
    return {"type": "unknown", "elements": []}


def describe_figure(figure: Any) -> Chart | None:
    charts = [
        {"title": axes.get_title() or None, **describe_contents(axes)}
        for axes in figure.axes
        if axes.get_label() != "<colorbar>"
    ]
    if len(charts) > 1:
        title = figure._suptitle.get_text() if figure._suptitle else None
        return {"type": "superchart", "title": title, "elements": charts}
    return charts[0] if charts else None
