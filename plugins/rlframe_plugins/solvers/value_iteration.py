from rlframe.mdp import FiniteMDP, IterativeSolver, Step


class ValueIteration(IterativeSolver):
    """Synchronous value iteration.

    V_{k+1}(s) = max_a E[r + γV_k(s')]
    """

    def stepper(self, mdp: FiniteMDP, gamma: float) -> Step:
        return lambda backed: backed.v
