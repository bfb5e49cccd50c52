from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from headend.cli.options import Json, Plot
from headend.cli.output import print_json, print_table
from headend.errors import InputError
from headend.units import format_duration, format_rate

if TYPE_CHECKING:
    from headend.policies.policy import Policy

_ROWS, _COLUMNS = 20, 5


def show(
    file: Annotated[Path, typer.Argument(metavar="POLICY", help="A policy file.")],
    level: Annotated[
        int | None, typer.Option(min=0, help="Which table to show.  [default: the highest]")
    ] = None,
    plot: Plot = None,
    json: Json = False,
) -> None:
    """Print what a policy file holds, and draw one of its tables."""
    from headend.policies import policy_file

    policy = policy_file.load(file)
    top = len(policy.bank) - 1
    level = top if level is None else level
    if level > top:
        raise InputError(f"{file} has levels 0 to {top}. Give --level in that range.")
    if plot:
        from headend.simulator.table_chart import draw_table

        draw_table(policy, level, plot)
    if json:
        print_json(describe(policy))
    else:
        print_description(policy)
        _print_levels(policy)
        _print_bands(policy, level)


def describe(policy: "Policy") -> dict[str, Any]:
    from msgspec import to_builtins

    header: dict[str, Any] = to_builtins(policy.header)
    return {**header.pop("terms"), **header}


def print_description(policy: "Policy") -> None:
    header, terms, estimator = policy.header, policy.header.terms, policy.header.estimator
    kind = (
        f"fixed gain {estimator.gain:g}"
        if estimator.gain
        else f"memory of {estimator.memory:.3g} mean stays"
    )
    assumed = format_duration(header.holding * header.assumed_stay)
    ends = (f"{header.levels[end].load:.4g}" for end in (0, -1))
    facts = {
        "link": f"{format_rate(terms.capacity)} in {terms.k_min} to {terms.k_max} channels",
        "budget": f"{terms.updates_per_hour:g} updates an hour, bucket of {terms.bucket}",
        "mean stay": format_duration(header.holding)
        + (f"; the tables assume {assumed}" if header.assumed_stay != 1 else ""),
        "estimator": f"{kind}, hysteresis {estimator.hysteresis:g}"
        + (f", margin {estimator.margin:.3g}" if estimator.margin != 1 else ""),
        "method": f"{header.method}, for {header.objective}",
        "levels": f"{len(header.levels)}, for {' to '.join(dict.fromkeys(ends))} erlangs",
    }
    if bounds := [level.certificate for level in header.levels if level.certificate]:
        facts["certified"] = f"optimal to within {max(abs(b - a) for a, b in bounds):.0e}"
    print_table(None, facts.items())


def _print_levels(policy: "Policy") -> None:
    from headend.policies.solver.model import certified_efficiency

    rows = []
    for index, level in enumerate(policy.header.levels):
        reward = gap = efficiency = "-"
        if level.certificate:
            low, high = level.certificate
            reward, gap = f"{low:.6f}", f"{abs(high - low):.0e}"
        if (certified := certified_efficiency(policy.header, level)) is not None:
            efficiency = f"{certified:.4f}"
        rows.append((index, f"{level.load:.4g}", reward, gap, efficiency))
    print()
    print_table(("level", "load", "average reward", "optimal to within", "efficiency"), rows)


def _print_bands(policy: "Policy", level: int) -> None:
    import numpy as np

    terms = policy.header.terms
    users = np.unique(np.linspace(0, terms.k_max, _ROWS + 1).round().astype(int).clip(1))
    tokens = np.unique(np.linspace(2, terms.bucket, _COLUMNS).round().astype(int))

    def band(low: int, high: int, target: int, keep_max: int) -> str:
        return f"{low}-{high}{'*' if keep_max and high < terms.k_max else ''} else {target}"

    rows = ((n, *(band(*row) for row in policy.bank[level, n, tokens])) for n in users)
    print(f"\nLevel {level}: keep the channels within the band (* or at k_max), else move.\n")
    print_table(("users", *(f"{b} tokens" for b in tokens)), rows)
