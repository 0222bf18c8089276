"""The spec of a hook plugin that a config asks for."""

from abc import abstractmethod

from rlframe.wiring.component import Component


class LoggerSpec(Component):
    kind = "logger"
    has_torch_code = False

    @abstractmethod
    def build(self) -> object:
        """An object whose ``@rlframe.hookimpl`` methods follow one run."""
