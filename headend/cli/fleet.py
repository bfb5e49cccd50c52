"""What `plan`, `simulate` and `train` print for a log of many links."""

from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, TypeGuard

from headend.cli.output import print_json, print_table

if TYPE_CHECKING:
    from headend.api.fleet import Fleet
    from headend.api.traffic import Load, Log
    from headend.simulator.planning.fleet import LinkRow

_Column = Callable[["LinkRow"], Any]


def is_fleet(traffic: "Load | Log") -> TypeGuard["Log"]:
    return bool(getattr(traffic, "links", None))


def print_fleet(fleet: "Fleet", log: "Log", json: bool) -> None:
    links = fleet.links
    if json:
        rows = list(map(_as_json, links))
        print_json({"links": rows, "denied_share": fleet.denied_share, "trace": log.reading})
        return
    columns: dict[str, tuple[_Column, str]] = {
        "link": (lambda row: row.link, ""),
        "entry": (lambda row: None if row.entry == row.link else row.entry, ""),
        "stays": (lambda row: row.stays, ","),
        "load": (lambda row: row.mean_load, ",.1f"),
        "peak": (lambda row: row.peak_load, ",.1f"),
        "refused": (lambda row: row.denied_share, ".2%"),
        "overfull": (lambda row: getattr(row.result, "overfull_share", 0) or None, ".2%"),
        "efficiency": (lambda row: row.efficiency, ".4f"),
        "fair": (lambda row: row.fair_efficiency, ".4f"),
        "built-in": (lambda row: getattr(row.result, "built_in_efficiency", None), ".4f"),
    }
    for name in dict.fromkeys(name for row in links for name in _comparisons(row)):
        columns[name] = _comparison(name), ".4f"
    columns["least budget"] = (lambda row: row.least_budget), ",.10g"
    columns["policy"] = (lambda row: row.policy), ""
    shown = {}
    for heading, (column, spec) in columns.items():
        if any(column(row) is not None for row in links):
            values = map(column, links)
            shown[heading] = ["-" if value is None else format(value, spec) for value in values]
    shown["change"] = ["; ".join(row.advice) or "nothing" for row in links]
    print_table(list(shown), zip(*shown.values(), strict=True), text=("entry", "policy", "change"))
    print(
        f"\n{sum(bool(row.advice) for row in links):,} of {len(links):,} links need a change, and "
        f"{fleet.denied_share:.2%} of arrivals are refused.\n"
        "Loads are in erlangs: over the whole log, and in the link's busiest hour."
    )


def _comparisons(row: "LinkRow") -> dict[str, float]:
    """The efficiencies of the rivals, or at other budgets. On a per-user link, the fair ones."""
    measure = "efficiency" if row.fair_efficiency is None else "fair_efficiency"
    rivals = getattr(row.result, "rivals", {})
    return {name: getattr(score, measure) for name, score in rivals.items()} | {
        f"at {budget:,.10g}": figure for budget, figure in row.budgets.items()
    }


def _comparison(name: str) -> _Column:
    return lambda row: _comparisons(row).get(name)


def _as_json(row: "LinkRow") -> dict[str, Any]:
    """A link's figures have the names that they have for a single link."""
    own = {**vars(row), "policy": row.policy and str(row.policy)}
    own["budgets"] = [{"budget": key, "efficiency": each} for key, each in row.budgets.items()]
    result = own.pop("result")
    more = asdict(result).items() if result else ()
    return own | {key: value for key, value in more if own.get(key) is None}
