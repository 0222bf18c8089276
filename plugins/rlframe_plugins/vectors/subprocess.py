from typing import Any

from rlframe import option
from rlframe.spaces import Actions, Observations
from rlframe.vectors import Env, EnvFactory, Envs, WorkerEnvs, is_standard
from rlframe_plugins.vectors.sync import Sync


class Subprocess(Sync):
    """Shared out among one process a core, with the results of sync. It pays for slow envs."""

    evaluation_width = None

    isolate: bool | None = option(
        None,
        "Keeps every env out of the run's process, which then survives a crash; false lets it step a share. "
        "null isolates all but Gymnasium's and ALE's own envs.",
    )

    def open(self, first: Env, factory: EnvFactory, count: int, observations: Observations, actions: Actions) -> Envs:
        isolated = not is_standard(first) if self.isolate is None else self.isolate
        first.close()
        return WorkerEnvs(factory, count, observations, actions, isolated)

    def to_config(self) -> dict[str, Any]:
        """Without the default, so that the configs of earlier sweeps compare equal."""
        return {key: value for key, value in super().to_config().items() if value is not None}
