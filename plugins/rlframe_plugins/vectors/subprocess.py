from rlframe.spaces import Actions, Observations
from rlframe.vectors import Env, EnvFactory, Envs, WorkerEnvs
from rlframe_plugins.vectors.sync import Sync


class Subprocess(Sync):
    """Shared out among worker processes, with the results of sync. It pays for slow envs."""

    evaluation_width = None

    def open(self, first: Env, factory: EnvFactory, count: int, observations: Observations, actions: Actions) -> Envs:
        if observations.awaits_origin:  # The workers get copies of the codecs, which must agree.
            observations.encode([first.reset(seed=0)[0]])
        first.close()
        return WorkerEnvs(factory, count, observations, actions)
