"""The engine, for a program that brings its own transport and clock."""

from headend.controller.config.profiles import Profiles
from headend.controller.config.settings import ConfigSource
from headend.controller.core.engine import Engine
from headend.controller.core.inputs import ConfigurationChanged


class Controller(Engine):
    """The daemon's decisions, with no broker, file or clock. Drive it by calling `step`.

    It keeps nothing between runs, so its links start as new ones do: warming up, at k_max.
    """

    def __init__(self, config: ConfigSource) -> None:
        super().__init__(Profiles.load(config))

    @staticmethod
    def reconfigured(config: ConfigSource) -> ConfigurationChanged:
        """The input that changes the configuration, as a reload does."""
        return ConfigurationChanged(Profiles.load(config))
