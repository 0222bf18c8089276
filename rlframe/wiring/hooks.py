"""The pluggy hooks: one that finds components, and five that follow a run. None is called per step."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from pathlib import Path

    from rlframe.run.evaluation import Evaluation
    from rlframe.run.loop import Training
    from rlframe.wiring.registry import Entry

hookimpl = pluggy.HookimplMarker("rlframe")
hookspec = pluggy.HookspecMarker("rlframe")


class Hooks:
    @hookspec
    def rlframe_components(self) -> Iterable[Entry] | None:
        """Offer components, without importing them."""

    @hookspec
    def rlframe_run_start(self, training: Training) -> None:
        """A run starts, or resumes at ``training.step``."""

    @hookspec
    def rlframe_metrics(self, training: Training, metrics: Mapping[str, float]) -> None:
        """A row was added to ``metrics.csv``."""

    @hookspec
    def rlframe_evaluation(self, training: Training, evaluation: Evaluation) -> None:
        """The policy was evaluated. ``training.finish()`` ends the run here."""

    @hookspec
    def rlframe_checkpoint(self, training: Training, path: Path) -> None:
        """A checkpoint is whole on disk."""

    @hookspec
    def rlframe_run_end(self, training: Training) -> None:
        """The run is over, whether it finished, failed or was interrupted."""


def hook_manager(*plugins: object) -> pluggy.PluginManager:
    manager = pluggy.PluginManager("rlframe")
    manager.add_hookspecs(Hooks)
    for index, plugin in enumerate(plugins):
        manager.register(plugin, name=str(index))
    manager.check_pending()  # Otherwise a misspelt hook is never called and never reported.
    return manager
