"""The algorithms, each a choice of options for the one loop."""

from typing import NamedTuple

from headend.errors import InputError


class Algorithm(NamedTuple):
    rate: float = 0.0
    """The learning rate. At zero, nothing is learned."""
    echo: bool = False
    """Ask every neighbour before choosing one."""
    backward: bool = False
    """Also learn the way back to the packet's source."""
    confident: bool = False
    """Scale the rate by confidence."""
    predictive: bool = False
    """Expect idle paths to recover."""
    vectors: bool = False
    """Learn nothing from packets: exchange distance vectors on every tick."""
    from_zeros: bool = False
    """Start knowing nothing, where otherwise estimates start at the hop counts."""
    sender_wait: bool = False
    """Charge a hop with the wait at its sender, not with the queue at its receiver."""


ALGORITHMS = {
    "shortest-path": Algorithm(),
    "bellman-ford": Algorithm(vectors=True),
    "q": Algorithm(0.7),
    "full-echo": Algorithm(0.7, echo=True),
    "pq": Algorithm(1.0, predictive=True),
    "cq": Algorithm(1.0, confident=True),
    "drq": Algorithm(0.8, backward=True),
    "cdrq": Algorithm(1.0, backward=True, confident=True),
}


def select(
    text: str, rate: float | None = None, from_zeros: bool = False, sender_wait: bool = False
) -> dict[str, Algorithm]:
    """The algorithms named in a list such as `q,cdrq`. Settings reach only those that learn."""
    if rate is not None and not 0 < rate <= 1:
        raise InputError(f"`learning_rate={rate}`: give a number above 0 and at most 1.")
    chosen = {}
    names = text.lower().replace("_", "-").replace(",", " ").split()
    for name in ALGORITHMS if "all" in names else names or [text]:
        if name not in ALGORITHMS:
            raise InputError(
                f"`algorithm={name!r}` is not known. Choose from {', '.join(ALGORITHMS)} or all."
            )
        chosen[name] = algorithm = ALGORITHMS[name]
        if algorithm.rate:
            chosen[name] = algorithm._replace(
                rate=float(rate or algorithm.rate), from_zeros=from_zeros, sender_wait=sender_wait
            )
    return chosen
