"""What every chart shares: its look, and how it reaches the disk."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from headend.files import atomic_write, check_chart_name

_STYLE = {
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "text.parse_math": False,  # names from users' files stay text
    "axes.formatter.use_mathtext": False,
}


@contextmanager
def chart(path: Path, width: float = 9, height: float = 5) -> Iterator[Figure]:
    """Yield an empty figure, sized in inches, and save it in the format that `path` names."""
    check_chart_name(path)
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(width, height), dpi=110, layout="constrained")
        yield figure
        with atomic_write(path) as file:
            figure.savefig(file, format=path.suffix.lower().removeprefix("."))


@contextmanager
def timeline_chart(path: Path, *labels: str) -> Iterator[tuple[list[Axes], list[Axes]]]:
    """Yield two columns of three panels: an overview in hours, and a close-up in minutes."""
    with chart(path, 11, 6) as figure:
        grid = figure.subplots(3, 2, sharex="col", width_ratios=(3, 2), height_ratios=(3, 1, 1))
        overview, close_up = grid.T
        for panel, label in zip(overview, labels, strict=True):
            panel.set_ylabel(label)
        overview[0].set_title("From the first arrival")
        overview[-1].set_xlabel("hours")
        close_up[0].set_title("Around the busiest moment")
        close_up[-1].set_xlabel("minutes")
        yield overview, close_up
