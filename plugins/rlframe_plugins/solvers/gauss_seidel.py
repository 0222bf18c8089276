from rlframe.mdp import FiniteMDP, IterativeSolver, Step, sweep_in_place


class GaussSeidel(IterativeSolver):
    """In-place value iteration: each backup uses the newest values, first to last state and back again.

    V(s) ← max_a E[r + γV(s')]
    """

    def stepper(self, mdp: FiniteMDP, gamma: float) -> Step:
        return lambda backed: sweep_in_place(mdp, backed.v, gamma)
