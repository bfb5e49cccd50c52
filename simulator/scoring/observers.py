"""Observers record a run as it goes: every update, or a chart of its beginning."""

from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from headend.policies.bucket import refilled
from headend.policies.decision import level_rank
from headend.policies.policy import Policy
from headend.policies.rules import Rules, terms_of
from headend.policies.terms import Terms
from headend.simulator.events import Events
from headend.simulator.scoring.replay import CHANGE, Changes
from headend.simulator.traffic import DAY, HOUR, Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DRAWN_EVENTS, _CLOSE_UP_EVENTS = 200_000, 200


class DecisionWriter:
    """Writes `time,users,channels` for each update, at full precision."""

    def __init__(self, file: BinaryIO, k_max: int) -> None:
        self.file, self.channels = file, k_max
        file.write(b"time,users,channels\n")

    def __call__(self, _: Events, changes: Changes) -> None:
        import polars as pl

        updates = changes[np.diff(changes["channels"], prepend=self.channels) != 0]
        if len(updates):
            self.channels = int(updates["channels"][-1])
            frame = pl.DataFrame({name: updates[name] for name in ("time", "users", "channels")})
            self.file.write(frame.write_csv(include_header=False, float_scientific=False).encode())


class Timeline:
    """Draws users, channels, tokens and level: the first day or so, and its busiest moments."""

    def __init__(self, policy: Policy | Terms, holding: float) -> None:
        self.terms, self.rules = terms_of(policy), Rules.of(policy)
        self.span = max(DAY, 24 * holding)
        self.time, self.users = np.empty(0), np.empty(0, np.int32)
        self.needed, self.changes = np.empty(0, np.int32), np.empty(0, CHANGE)

    def __call__(self, chunk: Events, changes: Changes) -> None:
        if not len(self.time):
            self.changes = np.array([(chunk.time[0], 0, self.terms.k_max, 0)], CHANGE)
        elif len(self.time) > _DRAWN_EVENTS or np.ptp(self.time) > self.span:
            return
        self.time, self.users = np.append(self.time, chunk.time), np.append(self.users, chunk.users)
        self.needed = np.append(self.needed, chunk.needed)
        self.changes = np.append(self.changes, changes)

    def draw(self, path: Path) -> None:
        from matplotlib.ticker import MaxNLocator

        from headend.simulator.charts import timeline_chart

        last = max(int(self.time.searchsorted(self.time[0] + self.span)) - 1, 1)
        close = max(int(self.users[:last].argmax()) - _CLOSE_UP_EVENTS // 2, 0)
        tokens = self._tokens()
        with timeline_chart(path, "users and channels", "tokens", "level") as (overview, close_up):
            self._draw(overview, tokens, 0, last, HOUR, 0.5)
            self._draw(close_up, tokens, close, min(close + _CLOSE_UP_EVENTS, last), 60, 1.2)
            close_up[0].legend()
            for panel in (*overview, *close_up):
                panel.yaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))

    def _draw(
        self, panels: "list[Axes]", tokens: Floats, first: int, last: int, unit: float, width: float
    ) -> None:
        begin, end = self.time[first], self.time[last]
        levels = np.array([level_rank(self.rules, n)[0] for n in self.changes["level"].tolist()])
        lines = [
            (0, self.changes["time"], self.changes["channels"], "channels", "C1"),
            (0, self.time, self.users, "users", "C0"),
            (1, tokens[:, 0], tokens[:, 1], "tokens", "C2"),
            (2, self.changes["time"], levels, "level", "C4"),
        ]
        if (self.needed != self.users).any():
            lines.insert(1, (0, self.time, self.needed, "needed in the fade", "C3"))
        for panel, time, values, label, colour in lines:
            rows = np.arange(time.searchsorted(begin, "right") - 1, time.searchsorted(end) + 1)
            x = np.append(time, max(end, time[-1]))[rows]
            y = np.append(values, values[-1])[rows]
            style = "default" if label == "tokens" else "steps-post"
            panels[panel].plot((x - begin) / unit, y, colour, lw=width, ds=style, label=label)
        panels[0].set_xlim(0, (end - begin) / unit)
        panels[1].set_ylim(0, self.terms.bucket * 1.05)

    def _tokens(self) -> Floats:
        """The corners of the bucket's content over time, which follows from the updates."""
        terms, changes = self.terms, self.changes
        updates = changes["time"][1:][np.diff(changes["channels"]) != 0]
        corners = [(float(self.time[0]), float(terms.bucket))]
        for now in (*updates.tolist(), self.time[-1] + self.span):
            then, tokens = corners[-1]
            held = refilled(tokens, now - then, terms.refill, terms.bucket)
            full = min(then + (held - tokens) / terms.refill, now)
            corners += [(full, held), (now, held), (now, held - 1)]
        return np.array(corners)
