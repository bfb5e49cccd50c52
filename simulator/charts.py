"""What every chart shares: its look, and how it reaches the disk."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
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
