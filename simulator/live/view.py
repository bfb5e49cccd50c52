"""Shows a run as it goes, on stderr: a live chart on a terminal, and plain lines elsewhere."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.text import Text

from headend.simulator.live.runner import Runner
from headend.simulator.live.workload import Workload
from headend.units import format_duration, format_rate

_FRAME_SECONDS, _LINE_SECONDS = 0.125, 5.0
_HEIGHT, _WIDTH, _MARGIN = 5, 110, 6


@contextmanager
def view() -> Iterator[Callable[[Runner], None]]:
    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    if not sys.stderr.isatty() or console.is_dumb_terminal:
        yield _every(_LINE_SECONDS, _print_lines)
        return
    chart = Chart(max(min(console.width, _WIDTH) - _MARGIN, 1), console.options.ascii_only)
    with Live(console=console, auto_refresh=False, redirect_stdout=False) as live:
        yield _every(_FRAME_SECONDS, lambda runner: live.update(chart.draw(runner), refresh=True))


class Chart:
    """Users and channels against time. Each column keeps the last sample that fell in it."""

    def __init__(self, width: int, ascii_only: bool) -> None:
        self._width, self._marks = width, ("#", ":") if ascii_only else ("█", "░")
        self._samples: dict[str, list[tuple[int, int]]] = {}

    def draw(self, runner: Runner) -> RenderableType:
        column = min(int(runner.elapsed / runner.seconds * self._width), self._width - 1)
        used, spare = self._marks
        key = (used, "cyan"), " users  ", (spare, "yellow"), " spare channels"
        rows = [Text.assemble(_clock(runner), "   ", *key)]
        for workload in runner.workloads:
            update, meter = runner.auditor.links[workload.link].update, runner.meters[workload.link]
            if workload.profile.per_user:  # the capacity, in channels of the users' mean rate
                channels = round(meter.users * meter.rules.capacity / max(meter.rate, 1))
            else:
                channels = update.channels if update else 0
            sample = meter.users, channels
            samples = self._samples.setdefault(workload.link, [])
            samples[column:] = [sample] * (max(column - len(samples), 0) + 1)
            rows += [Text(), Text(_status(runner, workload), "bold")]
            rows += self._plot(samples, workload.profile.rules.k_max)
        for row in rows:
            row.truncate(self._width + _MARGIN)
        return Group(*rows, Text())

    def _plot(self, samples: list[tuple[int, int]], k_max: int) -> Iterator[Text]:
        used, spare = self._marks
        for row in range(_HEIGHT, 0, -1):
            line = Text(f"{k_max if row == _HEIGHT else '':>{_MARGIN - 1}} ")
            level = (row - 0.5) / _HEIGHT * k_max
            for users, channels in samples:
                if users >= level:
                    line.append(used, "cyan")
                else:
                    line.append(spare if channels >= level else " ", "yellow")
            yield line


def _every(seconds: float, show: Callable[[Runner], None]) -> Callable[[Runner], None]:
    due = 0.0

    def sometimes(runner: Runner) -> None:
        nonlocal due
        if runner.elapsed >= due:
            due = min(runner.elapsed + seconds, runner.seconds)
            show(runner)

    return sometimes


def _print_lines(runner: Runner) -> None:
    for workload in runner.workloads:
        print(f"{runner.elapsed:4.0f} s  {_status(runner, workload)}", file=sys.stderr)


def _clock(runner: Runner) -> str:
    broken = sum(runner.auditor.broken.values())
    return (
        f"{runner.elapsed:.0f} s of {format_duration(runner.seconds)}   promises broken: {broken}"
    )


def _status(runner: Runner, workload: Workload) -> str:
    audit = runner.auditor.links[workload.link]
    meter = runner.meters[workload.link]
    status = f"{workload.link} ({workload.kind}): {meter.users} users"
    if meter.capacity < workload.profile.terms.capacity:
        status += f", faded to {format_rate(meter.capacity)}"
    if workload.profile.per_user:
        total, retunes = format_rate(audit.rates.total), audit.counts["retunes"]
        return f"{status}, own rates of {total} in all, {retunes} retunes"
    if update := audit.update:
        status += f", {update.channels} channels of {format_rate(update.rate_bps)}"
    return f"{status}, {audit.counts['updates']} updates"
