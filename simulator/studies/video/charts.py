"""Pictures of a policy, of a video played through it, and of a sweep of setup costs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from headend.simulator.charts import chart
from headend.simulator.studies.video.problem import LEVEL, PACKETS
from headend.simulator.studies.video.scoring import VideoScore, replay
from headend.simulator.studies.video.sources import Source, Video
from headend.simulator.studies.video.study import VideoResult

_DRAWN_DECISIONS = 3_000
_FIGURES = {
    "average_cost": "cost for each slot",
    "bandwidth_efficiency": "bandwidth efficiency",
    "loss_share": "share of packets lost",
    "renegotiations_per_slot": "renegotiations for each slot",
}


def draw(
    results: Sequence[VideoResult], method: str, source: Source, constant: VideoScore, path: Path
) -> None:
    """The chart that suits: a sweep's curves, or a single result's policy."""
    if len(results) > 1:
        draw_sweep(results, method, constant, path)
    else:
        draw_result(results[0], source, constant, path)


def draw_result(result: VideoResult, source: Source, constant: VideoScore, path: Path) -> None:
    if not isinstance(source, Video):
        with chart(path, 7, 3.5) as figure:
            _draw_policy(figure.subplots(), result, 0)
        return
    with chart(path, 11, 4.5) as figure:
        panels = figure.subplot_mosaic("rp;qp", width_ratios=(2, 1), height_ratios=(3, 1))
        _draw_policy(panels["p"], result, int(np.median(source.slots[:, LEVEL])))
        _draw_video(panels["r"], panels["q"], result, source, constant)


def draw_sweep(
    results: Sequence[VideoResult], method: str, constant: VideoScore, path: Path
) -> None:
    costs = [result.problem.setup_cost for result in results]
    with chart(path, 9, 5.5) as figure:
        panels = figure.subplots(2, 2, sharex=True).ravel()
        for panel, (name, label) in zip(panels, _FIGURES.items(), strict=True):
            panel.plot(
                costs, [getattr(result.score, name) for result in results], "o-", label=method
            )
            if method != "exact":
                panel.plot(costs, [getattr(r.exact, name) for r in results], "k:", label="exact")
            panel.axhline(getattr(constant, name), color="C3", ls="--", label="best constant rate")
            panel.set_title(label)
        figure.supxlabel("setup cost", size="medium")
        panels[0].legend()


def _draw_policy(panel: Axes, result: VideoResult, level: int) -> None:
    problem, policy = result.problem, result.policy[level]
    rates = np.arange(problem.rates + 1)
    shown = np.ma.masked_where(policy == rates, policy).T
    image = panel.imshow(
        shown, origin="lower", aspect="auto", interpolation="nearest", vmin=0, vmax=problem.rates
    )
    ticks = MaxNLocator(integer=True)
    panel.figure.colorbar(image, ticks=ticks, label="next rate (blank: no change)")
    which = f", level {level}" if len(result.policy) > 1 else ""
    panel.set(title=f"Policy at setup cost {problem.setup_cost:g}{which}")
    panel.set(xlabel="packets queued", ylabel="present rate")
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    panel.yaxis.set_major_locator(MaxNLocator(integer=True))
    panel.grid(False)


def _draw_video(
    top: Axes, bottom: Axes, result: VideoResult, video: Video, constant: VideoScore
) -> None:
    problem, kbps = result.problem, video.line_rate / 1000
    slots = video.slots[: _DRAWN_DECISIONS * problem.rates]
    rates, queues, _ = replay(problem, result.policy, slots)
    times = np.arange(len(rates)) * problem.rates * video.slot
    starts = np.arange(0, len(slots), problem.buffer)
    arriving = np.add.reduceat(slots[:, PACKETS], starts) / problem.buffer * kbps
    top.fill_between(starts * video.slot, arriving, step="post", alpha=0.35, label="video")
    top.step(times, rates / problem.rates * kbps, "C1", where="post", label="reserved")
    top.set_title("The video" if len(slots) == len(video.slots) else "The start of the video")
    top.axhline(constant.reserved_share * kbps, color="C3", ls="--", label="best constant rate")
    top.set(ylabel="kbps", ylim=(0, kbps * 1.15))
    top.legend(ncols=3, loc="upper center")
    bottom.sharex(top)
    bottom.plot(times, queues, lw=0.8)
    bottom.set(xlabel="seconds", ylabel="queued", ylim=(0, problem.buffer))
