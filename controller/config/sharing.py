"""The keys of a link that say how it is shared, and at what rates."""

from headend.controller import limits
from headend.controller.config.yaml_reader import Section
from headend.policies.per_user.terms import MAX_CLASSES, MAX_STEPS, MAX_WEIGHT, Rates, UserClass
from headend.units import parse_number, parse_rate

SHARING_KEYS = ("sharing", "classes", "steps")


def read_sharing(link: Section) -> tuple[bool, Rates]:
    """Whether each user has a rate of its own, and the rates on offer."""
    given = link.names()
    per_user = "sharing" in given and link.need("sharing", _is_per_user)
    for key in ("classes", "steps"):
        if key in given and not per_user:
            cure = f"add `sharing: per-user`, or remove {key}"
            raise link.error(f"equal sharing gives everyone the same part of the link; {cure}", key)
    if per_user and "policy" in given:
        cure = "remove policy, or write `sharing: equal`"
        raise link.error(f"a per-user link runs on the built-in table; {cure}", "policy")
    steps = _steps(link) if "steps" in given else ()
    if steps:
        least, most = steps[0], steps[-1]
    else:
        least, most = link.need_all(min_rate=parse_rate, max_rate=parse_rate)
    if per_user and 0 < least < 1:
        key = "steps" if steps else "min_rate"
        raise link.error("rates are whole bits a second; give 1 bps or more", key)
    classes = _classes(link, least) if "classes" in given else {}
    return per_user, Rates(least, most, steps, classes)


def _is_per_user(text: str) -> bool:
    name = text.lower().replace("_", "-").replace(" ", "-")
    if name not in ("equal", "per-user"):
        raise ValueError(f"{text!r} is not a way of sharing; write `equal` or `per-user`")
    return name == "per-user"


def _steps(link: Section) -> tuple[float, ...]:
    steps = sorted({float(round(step)) for step in link.each("steps", parse_rate)})
    if not 1 <= len(steps) <= MAX_STEPS or not steps[0]:
        cure = f"give 1 to {MAX_STEPS} rates above zero, like [250 kbps, 500 kbps, 1 Mbps]"
        raise link.error(cure, "steps")
    if steps[0] > link.need("capacity", parse_rate):
        raise link.error("not one user fits at the lowest step; add a lower one", "steps")
    for key, step in (("min_rate", steps[0]), ("max_rate", steps[-1])):
        if round(link.get(key, parse_rate, step)) != step:
            raise link.error(f"steps stands for min_rate and max_rate; remove {key}", key)
    return tuple(steps)


def _classes(link: Section, min_rate: float) -> dict[str, UserClass]:
    section, classes = link.section("classes", None), {}
    if len(section.names()) > MAX_CLASSES:
        raise link.error(f"there are more than {MAX_CLASSES}; merge some", "classes")
    for name in section.names():
        if not 0 < len(name) <= limits.ID_LENGTH:
            raise section.error(f"give a class a name of 1 to {limits.ID_LENGTH} characters", name)
        if section.is_text(name):
            raise section.error("write a class like {weight: 2, max_rate: 10 Mbps}", name)
        keys, plain = section.section(name, UserClass._fields), UserClass()
        classes[name] = UserClass(
            keys.get("weight", _weight, plain.weight),
            keys.get("max_rate", parse_rate, plain.max_rate),
        )
        if classes[name].max_rate < min_rate:
            raise keys.error("this is below the link's minimum rate; raise it", "max_rate")
    return classes


def _weight(text: str) -> float:
    if not 1 / MAX_WEIGHT <= (weight := parse_number(text)) <= MAX_WEIGHT:
        raise ValueError(f"give a number from {1 / MAX_WEIGHT:g} to {MAX_WEIGHT:g}")
    return weight
