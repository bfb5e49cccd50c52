"""A picture of one table."""

from pathlib import Path

import numpy as np

from headend.policies.policy import Policy
from headend.policies.table import HIGH, LOW, TARGET
from headend.simulator.charts import chart


def draw_table(policy: Policy, level: int, path: Path) -> None:
    """Spare channels against users, with few, some and many tokens."""
    terms = policy.header.terms
    users = np.arange(1, terms.k_max + 1)
    floor = np.maximum(users, terms.k_min)
    tokens = sorted({2, (terms.bucket + 2) // 2, terms.bucket})
    with chart(path, 11, 4) as figure:
        panels = figure.subplots(1, len(tokens), sharey=True, squeeze=False)[0]
        for panel, b in zip(panels, tokens, strict=True):
            spare = policy.bank[level, 1:, b].T - floor
            panel.fill_between(
                users, spare[LOW], spare[HIGH], step="mid", alpha=0.3, label="left as it is"
            )
            panel.step(users, spare[TARGET], where="mid", label="otherwise set to")
            panel.set(title=f"{b} tokens", xlabel="users")
        panels[0].set_ylabel("spare channels")
        panels[-1].legend()
        figure.suptitle(f"Level {level}: {policy.header.levels[level].load:.4g} erlangs")
