"""Shows a play as it goes, on stderr: a moving picture on a terminal, and plain lines elsewhere."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.text import Text

from headend.simulator.live.crowd import Crowd
from headend.simulator.live.play import Play
from headend.units import format_duration, format_rate

_FRAME, _LINE = 0.125, 5.0
_HEIGHT, _WIDTH, _MARGIN = 6, 110, 6


@contextmanager
def view() -> Iterator[Callable[[Play], None]]:
    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    if not sys.stderr.isatty() or console.is_dumb_terminal:
        yield _every(_LINE, _print_lines)
        return
    chart = Chart(max(min(console.width, _WIDTH) - _MARGIN, 1), console.options.ascii_only)
    with Live(console=console, auto_refresh=False, redirect_stdout=False) as live:
        yield _every(_FRAME, lambda play: live.update(chart.draw(play), refresh=True))


class Chart:
    """Users and channels against time. Each column keeps the last sample that fell in it."""

    def __init__(self, width: int, ascii_only: bool) -> None:
        self._width, self._marks = width, ("#", ":") if ascii_only else ("█", "░")
        self._samples: dict[str, list[tuple[int, int]]] = {}

    def draw(self, play: Play) -> RenderableType:
        column = min(int(play.elapsed / play.seconds * self._width), self._width - 1)
        used, spare = self._marks
        key = (used, "cyan"), " users  ", (spare, "yellow"), " spare channels"
        rows = [Text.assemble(_clock(play), "   ", *key)]
        for crowd in play.crowds:
            update = play.auditor.links[crowd.link].update
            sample = play.tallies[crowd.link].users, update.channels if update else 0
            samples = self._samples.setdefault(crowd.link, [])
            samples[column:] = [sample] * (max(column - len(samples), 0) + 1)
            rows += [Text(), Text(_status(play, crowd), "bold")]
            rows += self._plot(samples, crowd.profile.rules.k_max)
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


def _every(seconds: float, show: Callable[[Play], None]) -> Callable[[Play], None]:
    due = 0.0

    def sometimes(play: Play) -> None:
        nonlocal due
        if play.elapsed >= due:
            due = min(play.elapsed + seconds, play.seconds)
            show(play)

    return sometimes


def _print_lines(play: Play) -> None:
    for crowd in play.crowds:
        print(f"{play.elapsed:4.0f} s  {_status(play, crowd)}", file=sys.stderr)


def _clock(play: Play) -> str:
    broken = sum(play.auditor.broken.values())
    return f"{play.elapsed:.0f} s of {format_duration(play.seconds)}   promises broken: {broken}"


def _status(play: Play, crowd: Crowd) -> str:
    audit = play.auditor.links[crowd.link]
    status = f"{crowd.link} ({crowd.kind}): {play.tallies[crowd.link].users} users"
    if update := audit.update:
        status += f", {update.channels} channels of {format_rate(update.rate_bps)}"
    return f"{status}, {audit.counts['updates']} updates"
