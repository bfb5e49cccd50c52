"""Shares a link among rate-adaptive users, within a budget of updates.

The public API is the list below; docs/api.md describes it. Each name is imported on first use, so
that `import headend` loads no numerical or network library.
"""

import ast
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from headend.api.planning import plan as plan
    from headend.api.simulation import Simulation as Simulation
    from headend.api.simulation import simulate as simulate
    from headend.api.traffic import Load as Load
    from headend.api.traffic import Log as Log
    from headend.api.traffic import read_log as read_log
    from headend.api.training import TrainedPolicy as TrainedPolicy
    from headend.api.training import train as train
    from headend.errors import InputError as InputError
    from headend.policies.learning.settings import LearnerSettings as LearnerSettings
    from headend.policies.policy import Policy as Policy
    from headend.simulator.planning.budgets import Plan as Plan
    from headend.version import __version__ as __version__
else:
    # Read from the imports above, so that type checkers and the interpreter share one list.
    _MODULES = {
        alias.asname: node.module
        for node in ast.walk(ast.parse(Path(__file__).read_bytes()))
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
        if alias.asname
    }
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'headend' has no attribute {name!r}")
        return getattr(import_module(_MODULES[name]), name)

    def __dir__() -> list[str]:
        return __all__
