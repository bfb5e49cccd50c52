"""Shares a link among rate-adaptive users, within a budget of updates.

The public API is the list below; docs/reference.md describes it. Each name is imported on first
use, so that `import headend` loads no numerical or network library.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from headend.api.controller import Controller as Controller
    from headend.api.fleet import Fleet as Fleet
    from headend.api.fleet import plan_fleet as plan_fleet
    from headend.api.fleet import simulate_fleet as simulate_fleet
    from headend.api.fleet import train_fleet as train_fleet
    from headend.api.planning import plan as plan
    from headend.api.simulation import PerUserSimulation as PerUserSimulation
    from headend.api.simulation import Simulation as Simulation
    from headend.api.simulation import simulate as simulate
    from headend.api.traffic import Load as Load
    from headend.api.traffic import Log as Log
    from headend.api.traffic import read_log as read_log
    from headend.api.training import TrainedPolicy as TrainedPolicy
    from headend.api.training import train as train
    from headend.controller.core.inputs import Arrival as Arrival
    from headend.controller.core.inputs import BacklogEnds as BacklogEnds
    from headend.controller.core.inputs import BacklogStarts as BacklogStarts
    from headend.controller.core.inputs import CapacityReport as CapacityReport
    from headend.controller.core.inputs import Departure as Departure
    from headend.controller.core.inputs import Heartbeat as Heartbeat
    from headend.controller.core.inputs import LinkEvents as LinkEvents
    from headend.controller.core.inputs import MessagesLost as MessagesLost
    from headend.controller.core.inputs import Pin as Pin
    from headend.controller.core.inputs import Reset as Reset
    from headend.controller.core.inputs import Snapshot as Snapshot
    from headend.controller.core.outputs import Answer as Answer
    from headend.controller.core.outputs import Output as Output
    from headend.controller.core.outputs import RateCleared as RateCleared
    from headend.controller.core.outputs import RateUpdate as RateUpdate
    from headend.controller.core.outputs import Update as Update
    from headend.controller.service import serve as serve
    from headend.errors import InputError as InputError
    from headend.policies.learning.settings import LearnerSettings as LearnerSettings
    from headend.policies.policy import Policy as Policy
    from headend.simulator.capacity import Fades as Fades
    from headend.simulator.planning.budgets import Plan as Plan
    from headend.version import __version__ as __version__
else:
    _NAMES = {
        "api.controller": "Controller",
        "api.fleet": "Fleet plan_fleet simulate_fleet train_fleet",
        "api.planning": "plan",
        "api.simulation": "PerUserSimulation Simulation simulate",
        "api.traffic": "Load Log read_log",
        "api.training": "TrainedPolicy train",
        "controller.core.inputs": (
            "Arrival BacklogEnds BacklogStarts CapacityReport Departure Heartbeat "
            "LinkEvents MessagesLost Pin Reset Snapshot"
        ),
        "controller.core.outputs": "Answer Output RateCleared RateUpdate Update",
        "controller.service": "serve",
        "errors": "InputError",
        "policies.learning.settings": "LearnerSettings",
        "policies.policy": "Policy",
        "simulator.capacity": "Fades",
        "simulator.planning.budgets": "Plan",
        "version": "__version__",
    }
    _MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'headend' has no attribute {name!r}")
        return getattr(import_module(f"headend.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
