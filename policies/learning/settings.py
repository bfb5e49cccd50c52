"""The parts by name, as users choose them. Importing this loads no numerical library."""

from dataclasses import dataclass
from typing import Literal, get_args

from headend.errors import InputError, check_choice, check_range

Planner = Literal[
    "exact", "policy-iteration", "value-iteration", "relative-value-iteration", "asynchronous"
]
Rule = Literal["gosavi", "r-learning", "q-learning"]
ScheduleName = Literal["constant", "reciprocal", "dcm"]
Exploration = Literal[
    "epsilon-greedy",
    "boltzmann",
    "recency",
    "uncertainty",
    "epsilon-directed",
    "visit-probability",
]
Form = Literal["table", "approximation"]
Method = Literal[Planner, Rule]

MIN_EXPERIENCE, MAX_EXPERIENCE = 1_000, 1e11


@dataclass(frozen=True)
class LearnerSettings:
    """The parts that make up a reinforcement learner."""

    rule: Rule = "gosavi"
    schedule: ScheduleName = "dcm"
    step_size: float | None = None
    """The first step size. By default 0.1, or 0.01 if it never falls."""
    exploration: Exploration = "visit-probability"
    epsilon: float = 0.1
    """The first rate of exploration."""
    values: Form | None = None
    """By default a table, unless the problem is large."""
    token_states: int | None = None
    """Tokens past this many look alike. By default, every count is a state of its own."""
    rehearsals: int | None = None
    """After-states drawn at random that each step also teaches: by default 1, in the thesis 0."""
    experience: int | None = None
    """How much traffic to learn from: arrivals on a link, or decisions about a video."""
    seed: int = 0

    def __post_init__(self) -> None:
        if self.step_size is not None and not 0 < self.step_size <= 1:
            raise InputError("Give a `step_size=` above 0 and up to 1.")
        check_choice("rule", self.rule, get_args(Rule))
        check_choice("schedule", self.schedule, get_args(ScheduleName))
        check_choice("exploration", self.exploration, get_args(Exploration))
        check_choice("values", self.values, get_args(Form))
        check_range("epsilon", self.epsilon, 0, 1)
        check_range("token_states", self.token_states, 2, 1000)
        check_range("rehearsals", self.rehearsals, 0, 100)
        check_range("experience", self.experience, MIN_EXPERIENCE, MAX_EXPERIENCE)
        check_range("seed", self.seed, 0, 2**31)

    def approximates(self, large: bool) -> bool:
        """Whether to approximate values, on a problem that is `large` or not."""
        return self.values == "approximation" if self.values else large
