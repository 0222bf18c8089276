from rlframe.mdp import FiniteMDP, IterativeSolver, PolicySystems, Step


class PolicyIteration(IterativeSolver):
    """Howard's policy iteration: evaluate exactly, then act greedily.

    V_k = (I − γΠ_kP)⁻¹ Π_k r        π_{k+1} = greedy(V_k)

    It stops on the error bound, not on an unchanged policy, so tied actions cannot make it cycle.
    """

    sweeps_when_undiscounted = False

    def stepper(self, mdp: FiniteMDP, gamma: float) -> Step:
        systems = PolicySystems(mdp, gamma)
        return lambda backed: systems.of(backed.policy).solve(backed.v)
