"""Sets the video study up from what a user states: the source, the defaults and the limits."""

from pathlib import Path
from typing import NamedTuple

from headend.errors import InputError
from headend.policies.learning.settings import LearnerSettings, Planner
from headend.progress import Progress, silent
from headend.simulator.studies.video.problem import Problem
from headend.simulator.studies.video.scoring import VideoScore, best_constant
from headend.simulator.studies.video.sources import Geometric, Source, Video
from headend.simulator.studies.video.study import VideoResult, sweep

MAX_STATES = 20_000


class VideoExperiment(NamedTuple):
    source: Source
    results: list[VideoResult]
    """One for each setup cost."""
    constant: VideoScore
    """That of the best rate that never changes."""
    size_unit: str | None
    """In which the video's sizes were read."""


def run_experiment(
    *,
    setup_cost: tuple[float, float] | None,
    points: int,
    bandwidth_cost: float,
    loss_cost: float,
    rates: int | None,
    buffer: int | None,
    mean_arrivals: float | None,
    trace: Path | None,
    size_unit: str | None,
    line_rate: float | None,
    delay: float | None,
    levels: int | None,
    method: Planner | LearnerSettings,
    progress: Progress = silent,
) -> VideoExperiment:
    """Solve at `points` setup costs across a range. None takes the default for the source."""
    if mean_arrivals and (trace or not 0.001 <= mean_arrivals <= 100):
        raise InputError("Give `mean_arrivals=` from 0.001 to 100, and only without `trace=`.")
    if (size_unit or line_rate or delay or levels) and not trace:
        raise InputError(
            "`size_unit=`, `line_rate=`, `delay=` and `levels=` describe a video, so they need "
            "`trace=`."
        )
    rates, buffer = rates or (8 if trace else 1), buffer or (100 if trace else 20)
    levels = levels or (8 if trace else 1)
    if levels * (buffer + 1) * (rates + 1) > MAX_STATES:
        raise InputError(
            f"That makes more than {MAX_STATES:,} states. Lower `levels=`, `buffer=` or `rates=`."
        )
    source: Source = Geometric(mean_arrivals or Geometric.mean)
    if trace:
        from headend.simulator.studies.video.ffprobe import read_packets  # polars is slow to import

        times, sizes, size_unit = read_packets(trace, size_unit)
        source = Video.of(times, sizes, buffer, delay or 1.0, levels, line_rate)
    low, high = setup_cost or (0.5, 0.5)
    count = points if low < high else 1
    costs = [round(low + (high - low) * index / (points - 1), 9) for index in range(count)]
    problems = [Problem(rates, buffer, bandwidth_cost, cost, loss_cost) for cost in costs]
    results = sweep(problems, source, method, progress)
    return VideoExperiment(source, results, best_constant(problems[0], source), size_unit)
