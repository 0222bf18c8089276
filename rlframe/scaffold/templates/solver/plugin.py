from rlframe import Array, option
from rlframe.mdp import Backup, FiniteMDP, IterativeSolver, Step, backup


class ExampleSolver(IterativeSolver):
    """Value iteration that backs up several times between two tests of convergence.

    V_{k+1} = T^m V_k
    """

    sweeps: int = option(4, "The number m of backups in one iteration.", ge=1, le=1000)

    def stepper(self, mdp: FiniteMDP, gamma: float) -> Step:
        """The base class calls the step until it can prove ``tol``, whatever the step does."""

        def step(backed: Backup) -> Array:
            for _ in range(self.sweeps - 1):
                backed = backup(mdp, backed.v, gamma)
            return backed.v

        return step
