"""Regenerates chapter 4 of the thesis with exact tables, its printed figures beside ours.

python -m benchmarks.thesis [--charts FOLDER]

The thesis's bandwidths don't follow its own definition, so both are given as shares of SVC's.
"""

import argparse
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.markdown import print_markdown
from headend.policies.learning.settings import LearnerSettings
from headend.policies.policy import Estimator
from headend.policies.solver.iteration import table_average_reward
from headend.policies.solver.model import Model, ideal_average_reward
from headend.policies.solver.training import spaced_loads, train_exact
from headend.policies.terms import Terms
from headend.simulator.charts import chart
from headend.simulator.learning import retrain
from headend.simulator.scoring.comparison import score_rival
from headend.simulator.scoring.score import simulate
from headend.simulator.traffic import DAY, Generated

HOLDING, ARRIVALS = 1 / 0.00555, 1e6
SMALL, LARGE = (4, 10), (10, 100)
LOADS = {SMALL: 4.4, LARGE: 84.01}
THESIS_ESTIMATOR = Estimator(gain=0.01, hysteresis=1)

# As printed in the thesis: updates an hour (AUR), then Mbps (AB).
# fmt: off
TABULAR = {
    10: (10.0, 0.2383), 20: (20.0, 0.2762), 30: (30.0, 0.3052), 40: (39.996, 0.3286),
    50: (50.0, 0.34), 60: (59.95, 0.3448), 70: (69.396, 0.3518), 80: (77.198, 0.3608),
    90: (81.697, 0.3673), 100: (85.775, 0.3721), 110: (85.56, 0.3804),
}
APPROXIMATED = {
    10: (10.0, 0.2375), 20: (20.0, 0.2909), 30: (30.0, 0.3201), 40: (38.8, 0.3351),
    50: (46.715, 0.3509), 60: (54.159, 0.3618), 70: (60.986, 0.366), 80: (79.717, 0.3633),
    90: (89.699, 0.3638), 100: (71.273, 0.3802), 110: (108.613, 0.3648),
}
TABLE_4_2 = {"svc": (110.651, 0.3988), "pvp": (0, 0.2)}
TABLE_4_3 = {
    "argiriou-1": (55.763, 0.361), "argiriou-2": (71.293, 0.3723),
    "argiriou-3": (77.496, 0.3807), "argiriou-4": (93.161, 0.3908),
}
TABLE_4_4 = {
    100: (94.866, 0.0212), 200: (174.428, 0.0223), 300: (260.84, 0.0228),
    400: (362.04, 0.023), 500: (459.106, 0.0231), 600: (564.176, 0.0233),
    700: (659.446, 0.0234), 800: (754.682, 0.0234), 900: (860.695, 0.0236),
    1000: (909.904, 0.0236), 1100: (1046.892, 0.0236), 1200: (1117.131, 0.0237),
    1300: (1203.401, 0.0237), 1400: (1309.357, 0.0238), 1500: (1411.126, 0.0238),
    1600: (1454.961, 0.0238), 1700: (1593.93, 0.0238), 1800: (1664.658, 0.0238),
    1900: (1667.318, 0.0238), 2000: (1873.361, 0.0238),
}
TABLE_4_5 = {"svc": (3325.727, 0.0242), "pvp": (0, 0.02)}
TABLE_4_6 = {  # then MaxUR and VUR
    "SVC": (42.03, 0.4646, 188.94, 1892.0),
    "Argiriou": (23.91, 0.4491, 90.02, 503.02),
    "15-minute (RL-E)": (23.71, 0.447, 58.52, 378.17),
    "one table (RL-W)": (23.28, 0.4462, 58.93, 378.95),
    "Cisco (RL-CE)": (23.6, 0.4469, 58.93, 377.6),
}
TABLE_4_7 = {  # then APSR, by the number of levels
    1: (179.87, 0.0285, 0), 2: (299.77, 0.0454, 0.738), 3: (348.85, 0.0463, 1.381),
    5: (376.13, 0.0482, 6.023), 9: (405.72, 0.0493, 52.498), 17: (415.4, 0.0498, 159.774),
    34: (430.51, 0.05, 272.441), "svc": (2103.0, 0.0527, 0), "pvp": (0, 0.02, 0),
}
# fmt: on
SVC = {SMALL: TABLE_4_2["svc"][1], LARGE: TABLE_4_5["svc"][1]}
PAIR = ("thesis AUR", "thesis AB", "thesis share", "AUR", "AB", "share")


@cache
def exact(link, budget, *loads):
    return train_exact(Terms(2e6, *link, budget, 10), HOLDING, loads, Estimator())


def traffic(low, high=None, **shape):
    high = high or low
    days = round(ARRIVALS * HOLDING * 2 / (low + high) / DAY / 10) * 10
    return Generated(low, high, HOLDING, days * DAY, **shape)


def ours(policy, offered):
    return vars(simulate(policy, offered))


def pair(printed, svc, score):
    """The thesis's update rate, bandwidth and share of SVC, and then ours."""
    return (
        *(f"{printed[0]:,.1f}", f"{printed[1]:.4f}", f"{printed[1] / svc:.3f}"),
        f"{score['updates_per_hour']:,.1f}",
        f"{score['bandwidth_bps'] / 1e6:.4f}",
        f"{score['efficiency']:.3f}",
    )


def thesis_best(link, budget):
    """The share of SVC that its best learner reached."""
    printed = (TABULAR, APPROXIMATED) if link == SMALL else (TABLE_4_4,)
    return max(table[budget][1] for table in printed) / SVC[link]


def steady(link, budget):
    return ours(exact(link, budget, LOADS[link]), traffic(LOADS[link]))


def heuristics(title, link, printed):
    policy, offered = exact(link, 100, LOADS[link]), traffic(LOADS[link])
    rows = [
        (name, *pair(figures, SVC[link], vars(score_rival(name, policy, offered))))
        for name, figures in printed.items()
    ]
    print_markdown(title, ("heuristic", *PAIR), rows)


def steady_tables():
    rows = [
        (
            *(budget, f"{rate:.1f}", f"{mbps:.4f}", f"{mbps / SVC[SMALL]:.3f}"),
            *pair(APPROXIMATED[budget], SVC[SMALL], steady(SMALL, budget)),
        )
        for budget, (rate, mbps) in TABULAR.items()
    ]
    kinds = [f"{kind} {name}" for kind in ("tabular", "approx.") for name in PAIR[3:]]
    print_markdown("Table 4.1: 10 channels", ("budget", *kinds, *PAIR[3:]), rows)
    heuristics("Tables 4.2 and 4.3: heuristics, 10 channels", SMALL, TABLE_4_2 | TABLE_4_3)
    rows = [(b, *pair(printed, SVC[LARGE], steady(LARGE, b))) for b, printed in TABLE_4_4.items()]
    print_markdown("Table 4.4: 100 channels", ("budget", *PAIR), rows)
    heuristics("Table 4.5: heuristics, 100 channels", LARGE, TABLE_4_5)


def learners():
    """Gosavi's algorithm with default settings: one seed at every budget, and five at three."""
    for link, repeated in ((SMALL, (10, 50, 110)), (LARGE, (100, 500, 2000))):
        rows, offered = [], traffic(LOADS[link])
        for budget in TABULAR if link == SMALL else TABLE_4_4:
            policy, best = exact(link, budget, LOADS[link]), thesis_best(link, budget)
            seeds = range(5 if budget in repeated else 1)
            runs = [retrain(policy, offered, LearnerSettings("gosavi", seed=n)) for n in seeds]
            ends = sorted(
                {f"{pick(run.score.efficiency for run in runs):.4f}" for pick in (min, max)}
            )
            rows.append(
                (budget, f"{best:.4f}", " to ".join(ends), f"{runs[0].exact.efficiency:.4f}")
            )
        title = f"Gosavi's algorithm, {link[1]} channels"
        print_markdown(title, ("budget", "thesis's best", "learned", "exact"), rows)


def stepped_day():
    day, bank = traffic(1.2, 4.4, stepped=True), exact(SMALL, 50, *np.linspace(1.2, 4.4, 33))
    scores = [vars(score_rival(name, bank, day)) for name in ("svc", "argiriou-1", "15-minute")]
    scores += [ours(exact(SMALL, 50, 4.4), day), vars(score_rival("cisco", bank, day))]
    rows = [
        (
            *(name, *pair(printed, TABLE_4_6["SVC"][1], score), f"{printed[2]:.0f}"),
            *(score["peak_updates_per_hour"], f"{printed[3]:,.0f}"),
            f"{score['updates_variance']:,.0f}",
        )
        for (name, printed), score in zip(TABLE_4_6.items(), scores, strict=True)
    ]
    headings = ("method", *PAIR, "thesis MaxUR", "MaxUR", "thesis VUR", "VUR")
    print_markdown("Table 4.6: 10 channels, load stepping from 1.2 to 4.4", headings, rows)


def level_counts():
    """Evenly spaced levels with the thesis's estimator, and then with the default one."""
    names = "thesis", "exact, thesis's estimator", "exact, default estimator"
    day, rows, lines = traffic(18, 84), [], {name: {} for name in names}
    for levels, printed in TABLE_4_7.items():
        if isinstance(levels, str):
            score = default = vars(score_rival(levels, exact(LARGE, 500, 84), day))
        else:
            bank = exact(LARGE, 500, *np.linspace(84, 18, levels)[::-1])
            score, default = ours(bank.amended(estimator=THESIS_ESTIMATOR), day), ours(bank, day)
            shares = printed[1] / TABLE_4_7["svc"][1], score["efficiency"], default["efficiency"]
            for line, share in zip(lines.values(), shares, strict=True):
                line[levels] = share
        switches = f"{printed[2]:.1f}", f"{score['switches_per_hour']:.1f}"
        both = pair(printed, TABLE_4_7["svc"][1], score)
        rows.append((levels, *both, *switches, f"{default['efficiency']:.3f}"))
    headings = ("levels", *PAIR, "thesis APSR", "APSR", "share, default estimator")
    print_markdown("Table 4.7: 100 channels, two peaks a day from 18 to 84", headings, rows)
    return lines


def wrong_loads():
    """Each table's exact efficiency at the two ends of the range (Figures 4.14 and 4.19)."""
    rows, lines = [], {}
    for link, budget, low, high in ((SMALL, 56, 1.2, 4.4), (LARGE, 500, 18, 84)):
        loads = np.linspace(low, high, 12)
        policy = exact(link, budget, *loads)
        for load in (low, high):
            model = Model.of(policy.header.terms, load, HOLDING)
            best = ideal_average_reward(policy.header.terms, load)
            shares = [table_average_reward(model, table) / best for table in policy.bank]
            rows.append((link[1], budget, load, f"{shares[0]:.3f}", f"{shares[-1]:.3f}"))
            if link == LARGE:
                lines[f"run at {load} erlangs"] = dict(zip(loads, shares, strict=True))
    headings = ("channels", "budget", "load", "lowest load's table", "highest load's table")
    print_markdown("Tables run at the wrong load", headings, rows)
    return lines


def speeds_of_change():
    """Figure 4.26, with more speeds."""
    bank = exact(LARGE, 500, *np.linspace(18, 84, 34)).amended(estimator=THESIS_ESTIMATOR)
    policies = {
        "defaults": exact(LARGE, 500, *spaced_loads(18, 84)),
        "34 levels, thesis's estimator": bank,
        "one table": exact(LARGE, 500, 84),
    }
    peaks = (2, 10, 30, 100, 300)
    lines = {
        name: {n: ours(policy, traffic(18, 84, peaks_per_day=n))["efficiency"] for n in peaks}
        for name, policy in policies.items()
    }
    rows = [(n, *(f"{line[n]:.4f}" for line in lines.values())) for n in peaks]
    print_markdown("Slow against fast change", ("peaks a day", *lines), rows)
    return lines


def against_rivals():
    """Efficiency with default settings, beside the thesis's best learner and the tuned rivals."""
    cases = [
        (f"steady at {LOADS[link]}", link, budget, traffic(LOADS[link]), thesis_best(link, budget))
        for link, budgets in ((SMALL, (10, 20, 50, 110)), (LARGE, (100, 200, 500, 2000)))
        for budget in budgets
    ]
    cases += [
        ("18 to 84, 2 peaks", LARGE, 500, traffic(18, 84), TABLE_4_7[34][1] / TABLE_4_7["svc"][1]),
        ("18 to 84, 100 peaks", LARGE, 500, traffic(18, 84, peaks_per_day=100), None),
        ("2 peaks, lognormal stays", LARGE, 500, traffic(18, 84, distribution="lognormal"), None),
        ("2 peaks, Pareto stays", LARGE, 500, traffic(18, 84, distribution="pareto"), None),
        ("2 peaks, bursts of 3", LARGE, 500, traffic(18, 84, burst_factor=3), None),
    ]
    rows, panels = [], {SMALL: {}, LARGE: {}}
    for name, link, budget, offered, printed in cases:
        policy = exact(link, budget, *spaced_loads(offered.low, offered.high))
        shares = {"thesis": printed}
        for who in ("auto-bandwidth", "headroom", "root", "built-in", "trained", "bound"):
            if tables := {"built-in": policy.header.terms, "trained": policy}.get(who):
                score = ours(tables, offered)
            else:
                score = vars(score_rival(who, policy, offered))
            shares[who] = score["efficiency"]
        rows.append((link[1], name, budget, *(f"{s:.4f}" if s else "" for s in shares.values())))
        for who, share in shares.items() if offered.low == offered.high else ():
            panels[link].setdefault(who, {})[budget] = share
    print_markdown("Against the rivals", ("channels", "load", "budget", *shares), rows)
    return panels


def draw(path, panels):
    with chart(path, 3.8 * len(panels), 3.6) as figure:
        for axes, (title, label, lines) in zip(
            figure.subplots(1, len(panels)), panels, strict=True
        ):
            for name, line in lines.items():
                axes.plot(
                    list(line), list(line.values()), "k:" if name == "bound" else ".-", label=name
                )
            if "load" not in label:
                axes.set_xscale("log")
                axes.set_xticks(list(line), list(map(str, line)))
                axes.minorticks_off()
            axes.set(title=title, xlabel=label)
            axes.legend(fontsize="small")
        figure.axes[0].set_ylabel("efficiency")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--charts", type=Path, metavar="FOLDER", help="where to draw the charts")
    folder = parser.parse_args().charts
    rivals = against_rivals()
    steady_tables()
    learners()
    stepped_day()
    switching = [
        ("Two peaks a day", "levels", level_counts()),
        ("Tables at the wrong load", "the load that the table is for", wrong_loads()),
        ("Slow against fast change", "peaks a day", speeds_of_change()),
    ]
    if folder:
        steady_loads = [
            (f"{link[1]} channels, {LOADS[link]} erlangs", "budget, updates an hour", lines)
            for link, lines in rivals.items()
        ]
        draw(folder / "rivals.png", steady_loads)
        draw(folder / "switching.png", switching)


if __name__ == "__main__":
    main()
