from typing import Any

from headend.cli.options import ConfigFile, Json
from headend.cli.output import print_json, print_table
from headend.units import format_duration, format_rate


def check(config: ConfigFile, json: Json = False) -> None:
    """Check a configuration and its policy files, and report every error."""
    from headend.controller.checking import check_all

    links: list[dict[str, Any]] = [
        {
            "link": name,
            "sharing": "per-user" if profile.per_user else "equal",
            "capacity_bps": profile.terms.capacity,
            "k_min": profile.rules.k_min,
            "k_max": profile.rules.k_max,
            "updates_per_hour": round(profile.rules.refill * 3600, 9),
            "bucket": profile.rules.bucket,
            "levels": None if profile.rules.built_in else len(profile.rules.thresholds),
            "warmup": "auto" if profile.warmup is None else profile.warmup,
            "expire_after": profile.expire_after or "auto",
        }
        for name, profile in check_all(config).by_entry.items()
    ]
    if json:
        print_json({"links": links})
        return
    headings = [key.removesuffix("_bps") for key in links[0]]
    rows = ([_cell(key, value) for key, value in link.items()] for link in links)
    print_table(headings, rows, text=["sharing"])
    print(f"\n{config} is valid.")


def _cell(key: str, value: str | float | None) -> str:
    if value is None:
        return "built-in"
    if isinstance(value, str):
        return value
    if key in ("warmup", "expire_after"):
        return format_duration(value)
    return format_rate(value) if key == "capacity_bps" else f"{value:.10g}"
