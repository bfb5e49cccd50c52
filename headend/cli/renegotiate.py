from dataclasses import asdict, dataclass
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from headend.cli.learning_options import LearningOptions, amount
from headend.cli.options import Json, Plot, Seed, duration, grouped, parsed, positive
from headend.cli.output import print_json, print_table, progress
from headend.files import check_outputs
from headend.policies.learning.settings import Method
from headend.units import format_duration, format_rate, parse_number, parse_rate

if TYPE_CHECKING:
    from headend.simulator.studies.video.problem import RatePolicy
    from headend.simulator.studies.video.scoring import VideoScore
    from headend.simulator.studies.video.sources import Source
    from headend.simulator.studies.video.study import VideoResult

MAX_COST, MAX_RATES, MAX_BUFFER = 1_000, 16, 400
_HEADINGS = "cost a slot", "bandwidth efficiency", "lost", "renegotiations a slot"


@dataclass(frozen=True)
class Costs:
    low: float
    high: float


def _cost(text: str) -> float:
    cost = parsed(parse_number, text)
    if not 0 <= cost <= MAX_COST:
        raise typer.BadParameter(f"give a cost from 0 to {MAX_COST}")
    return cost


def _costs(text: str) -> Costs:
    costs = sorted(map(_cost, text.split(":", 1)))
    return Costs(costs[0], costs[-1])


def _rate(text: str) -> float:
    return positive(str(parsed(parse_rate, text)))


def _option(parser: Any, metavar: str, text: str) -> Any:
    return typer.Option(parser=parser, metavar=metavar, help=text)


@grouped
def renegotiate(
    *,
    setup_cost: Annotated[
        Costs | None,
        _option(_costs, "S[:S]", "For each change of rate; a range sweeps.  [default: 0.5]"),
    ] = None,
    points: Annotated[int, typer.Option(min=2, max=1000, help="Setup costs in a sweep.")] = 11,
    bandwidth_cost: Annotated[float, _option(_cost, "COST", "For each slot reserved.")] = 0.1,
    loss_cost: Annotated[float, _option(_cost, "COST", "For each packet lost.")] = 1.0,
    rates: Annotated[
        int | None,
        typer.Option(
            min=1, max=MAX_RATES, help="Rates above zero.  [default: 1, or 8 for a video]"
        ),
    ] = None,
    buffer: Annotated[
        int | None,
        typer.Option(min=1, max=MAX_BUFFER, help="In packets.  [default: 20, or 100 for a video]"),
    ] = None,
    mean_arrivals: Annotated[
        float | None, _option(positive, "PACKETS", "For each slot, with no video.  [default: 0.75]")
    ] = None,
    trace: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A video's packets, as ffprobe prints them.")
    ] = None,
    size_unit: Annotated[
        str | None,
        typer.Option(metavar="UNIT", help="Of its sizes: bytes or bits.  [default: bytes]"),
    ] = None,
    line_rate: Annotated[
        float | None, _option(_rate, "RATE", "The top rate.  [default: the video's peak]")
    ] = None,
    delay: Annotated[
        float | None,
        _option(duration, "DURATION", "What a full buffer takes at the top rate.  [default: 1s]"),
    ] = None,
    levels: Annotated[
        int | None,
        typer.Option(min=1, max=16, help="Steps of how busy the video is.  [default: 8]"),
    ] = None,
    method: Annotated[Method, typer.Option(help="How the policy is found.")] = "exact",
    steps: Annotated[
        int | None, _option(amount, "N", "Learners: decisions to learn from.  [default: 3e6]")
    ] = None,
    learning: LearningOptions,
    seed: Seed = 0,
    plot: Plot = None,
    json: Json = False,
) -> None:
    """Decide when a buffered video should renegotiate its rate."""
    from headend.simulator.studies.video.experiment import run_experiment

    chosen = learning.choose(method, seed, steps=steps)
    check_outputs([plot], [trace])
    with progress("Solving") as report:
        source, results, constant, unit_used = run_experiment(
            setup_cost=(setup_cost.low, setup_cost.high) if setup_cost else None,
            points=points,
            bandwidth_cost=bandwidth_cost,
            loss_cost=loss_cost,
            rates=rates,
            buffer=buffer,
            mean_arrivals=mean_arrivals,
            trace=trace,
            size_unit=size_unit and size_unit.lower(),
            line_rate=line_rate,
            delay=delay,
            levels=levels,
            method=chosen,
            progress=report,
        )
    if plot:
        from headend.simulator.studies.video.charts import draw

        draw(results, method, source, constant, plot)
    if json:
        print_json(_report(method, source, results, constant) | {"size_unit": unit_used})
    else:
        if unit_used and not size_unit:
            print(f"Sizes were read as {unit_used}. If they are not, give --size-unit.")
        _print(method, source, results, constant)


def _report(
    method: str, source: "Source", results: "list[VideoResult]", constant: "VideoScore"
) -> dict[str, object]:
    from headend.simulator.studies.video.sources import Video

    report: dict[str, object] = {
        "method": method,
        **results[0].problem._asdict(),
        "mean_arrivals": source.mean,
        "levels": source.levels,
    }
    del report["setup_cost"]
    if isinstance(source, Video):
        report |= {"line_rate_bps": source.line_rate, "slot_seconds": source.slot}
    rows = [
        {"setup_cost": result.problem.setup_cost, **asdict(result.score)}
        | {"exact": result.exact, "policy": result.policy}
        for result in results
    ]
    return {**report, "constant": constant, **(rows[0] if len(rows) == 1 else {"sweep": rows})}


def _print(
    method: str, source: "Source", results: "list[VideoResult]", constant: "VideoScore"
) -> None:
    from headend.simulator.studies.video.sources import Video

    def figures(score: "VideoScore") -> tuple[str, ...]:
        efficiency = f"{score.bandwidth_efficiency:.1%}" if score.reserved_share else "-"
        cost, changes = f"{score.average_cost:.4f}", f"{score.renegotiations_per_slot:.4f}"
        return cost, efficiency, f"{score.loss_share:.2%}", changes

    first = results[0]
    if isinstance(source, Video):
        print(
            f"{format_duration(len(source.slots) * source.slot)} of video at "
            f"{format_rate(source.mean * source.line_rate)}.\n"
            f"A slot is {source.slot * 1e3:.3g} ms, "
            f"a packet {source.line_rate * source.slot / 8:,.0f} bytes, and a step of rate "
            f"{format_rate(source.line_rate / first.problem.rates)}.\n"
        )
    rows = [(f"{method}, setup cost {r.problem.setup_cost:g}", *figures(r.score)) for r in results]
    if len(results) == 1 and method != "exact":
        rows.append(("exact", *figures(first.exact)))
    rows.append((f"constant, {constant.reserved_share:.0%} of the line", *figures(constant)))
    print_table(("", *_HEADINGS), rows)
    if len(results) == 1:
        _print_policy(first.policy)


def _print_policy(policy: "RatePolicy") -> None:
    """With one level, a row for each run of like queues. With more, five queues at each level."""
    print()
    rules = [list(map(_rule, table)) for table in policy.tolist()]
    if len(rules) == 1:
        runs = groupby(range(len(rules[0])), key=lambda queued: rules[0][queued])
        print_table(("packets queued", "rate"), ((_span(list(run)), rule) for rule, run in runs))
    else:
        queues = sorted({(len(rules[0]) - 1) * part // 4 for part in range(5)})
        rows = ((level, *(row[queued] for queued in queues)) for level, row in enumerate(rules))
        print_table(("level", *(f"{queued} queued" for queued in queues)), rows)


def _rule(following: list[int]) -> str:
    """Such as `keep 2-4, else 3`, from the next rate for each present one."""
    kept = [rate for rate, wanted in enumerate(following) if wanted == rate]
    moves = {wanted for rate, wanted in enumerate(following) if wanted != rate}
    if not moves:
        return "keep"
    return f"set to {moves.pop()}" if len(kept) == 1 else f"keep {_span(kept)}, else {moves.pop()}"


def _span(numbers: list[int]) -> str:
    if len(numbers) > 1 and numbers[-1] - numbers[0] == len(numbers) - 1:
        return f"{numbers[0]}-{numbers[-1]}"
    return "/".join(map(str, numbers))
