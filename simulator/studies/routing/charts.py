"""Learning curves, delivery time against load, and the traffic on the graph."""

import math
from collections.abc import Sequence
from pathlib import Path

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import LogLocator, NullFormatter

from headend.simulator.charts import chart
from headend.simulator.studies.routing.algorithms import ALGORITHMS
from headend.simulator.studies.routing.bound import LoadBound
from headend.simulator.studies.routing.network import Floats, Network
from headend.simulator.studies.routing.scoring import curve_ticks
from headend.simulator.studies.routing.study import RoutingResult

_COLOURS = {name: f"C{index}" for index, name in enumerate(ALGORITHMS)}
_MOST_LABELS = 60


def draw(
    results: Sequence[RoutingResult], bound: LoadBound, delivery: Path | None, traffic: Path | None
) -> None:
    """Draw delivery time, against load if that varies, and the traffic at the highest load."""
    highest = [result for result in results if result.scenario is results[-1].scenario]
    if delivery and len(highest) < len(results):
        draw_sweep(delivery, results, bound)
    elif delivery:
        draw_learning(delivery, results)
    if traffic:
        draw_traffic(traffic, highest)


def draw_learning(path: Path, results: Sequence[RoutingResult]) -> None:
    """The median over seeds, in a band from the least to the most."""
    scenario = results[0].scenario
    ticks = curve_ticks(scenario)
    with chart(path) as figure:
        axes = figure.subplots()
        for result in results:
            colour, curves = _COLOURS[result.algorithm], np.ma.masked_invalid(result.curves)
            median = np.ma.median(curves, axis=0)  # type: ignore[no-untyped-call]
            axes.plot(ticks, median, color=colour, label=result.algorithm)
            axes.fill_between(ticks, curves.min(0), curves.max(0), color=colour, alpha=0.15, lw=0)
        for phase in scenario.phases:
            if phase.start:
                axes.axvline(phase.start, color="grey", linestyle=":")
            down = phase.links_down
            if phase.end - phase.start >= scenario.ticks / 12:  # else labels would collide
                label = f"load {phase.load:g}" + (f"\n{down} down" if down else "")
                middle = (phase.start + phase.end) / 2
                axes.text(middle, 1.01, label, ha="center", transform=axes.get_xaxis_transform())
        axes.set(xlabel="tick", xlim=(0, scenario.ticks))
        _delivery_axis(axes)


def draw_sweep(path: Path, results: Sequence[RoutingResult], bound: LoadBound) -> None:
    with chart(path) as figure:
        axes = figure.subplots()
        for name in dict.fromkeys(result.algorithm for result in results):
            own = [result for result in results if result.algorithm == name]
            loads = [result.scenario.schedule[0].load for result in own]
            times = [result.figures.mean_delivery_time for result in own]
            axes.plot(loads, times, "o-", markersize=4, color=_COLOURS[name], label=name)
        axes.axvline(bound.load, color="black", linestyle="--", label=f"bound, {bound.load:.3g}")
        axes.set(xlabel="load (packets a tick)", xlim=(0, None))
        _delivery_axis(axes)


def draw_traffic(path: Path, results: Sequence[RoutingResult]) -> None:
    """A panel for each result. Links widen with their packets, and nodes darken with their work."""
    network = results[0].scenario.network
    positions, one_way = _layout(network), network.origin < network.target
    lines = positions[np.c_[network.origin, network.target][one_way]]
    flows = [(result.traffic + result.traffic[network.reverse])[one_way] for result in results]
    widest, small = max(np.max(flows), 1e-9), network.nodes <= _MOST_LABELS
    columns = min(len(results), 2 if len(results) == 4 else 3)
    rows, size = math.ceil(len(results) / columns), 7 if len(results) == 1 else 4.2
    with chart(path, size * columns + 1, size * rows) as figure:
        for index, (result, flow) in enumerate(zip(results, flows, strict=True)):
            axes = figure.add_subplot(rows, columns, index + 1)
            widths = 0.3 + (8 if small else 4) * flow / widest
            axes.add_collection(LineCollection(list(lines), linewidths=widths, color="slategrey"))
            work = np.bincount(network.origin, result.traffic)
            dots = axes.scatter(
                positions[:, 0], positions[:, 1], 110 if small else 20, work, zorder=2
            )
            dots.set(cmap="YlOrRd", clim=(0, 1), edgecolor="grey", linewidth=0.5)
            for name, position in zip(network.names if small else (), positions, strict=False):
                axes.annotate(name[:20], position, (5, 7), textcoords="offset points", size=7)
            loads = ", ".join(f"{step.load:g}" for step in result.scenario.schedule)
            axes.set_title(f"{result.algorithm}, load {loads}")
            axes.set_axis_off()
        figure.colorbar(dots, ax=figure.axes, shrink=0.7, label="share of ticks spent sending")


def _delivery_axis(axes: Axes) -> None:
    if not 1 <= axes.dataLim.y1 < math.inf:
        axes.set_ylim(1, 10)  # nothing was delivered, and a log scale needs something
    axes.set(yscale="log", ylabel="mean delivery time (ticks)")
    low, high = axes.get_ylim()
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high > 10 * low else "all"))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


def _layout(network: Network) -> Floats:
    if network.positions is not None:
        return network.positions
    graph: nx.Graph[int] = nx.Graph(np.c_[network.origin, network.target].tolist())
    positions = (
        nx.kamada_kawai_layout(graph) if network.nodes <= 200 else nx.spring_layout(graph, seed=0)
    )
    return np.array([positions[node] for node in range(network.nodes)])
