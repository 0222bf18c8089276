import numpy as np

from rlframe import Agent, AgentSpec, Array, Context, RunError, Solver, Transition, option, planning
from rlframe.mdp import DEFAULT_SOLVER


class Planner(AgentSpec):
    """Solves the env's exact model once, then follows the optimal policy."""

    observations = "index"
    needs_model = True
    needs_env = True

    gamma: float = option(0.99, "The discount.", ge=0, le=1)
    solver: Solver = option(DEFAULT_SOLVER, "The exact method.")

    def build(self, context: Context) -> Agent:
        return PlannerAgent(self, context)


class PlannerAgent(Agent):
    policy_attributes = ("policy", "q")

    def __init__(self, spec: Planner, context: Context) -> None:
        states = context.observations.states
        self.policy, self.q = np.zeros(states, np.int64), np.zeros((states, context.actions.n))
        if context.learning:
            assert context.model is not None
            solution = spec.solver.solve(planning.with_env_masks(context.model, context), spec.gamma)
            if not solution.converged:
                raise RunError(
                    f"agent.solver did not converge at gamma={spec.gamma:g} (iterations: {solution.iterations}, "
                    f"error bound: {solution.error_bound:.2g}), so there is no optimal policy to follow"
                )
            self.policy[:], self.q[:] = solution.policy[:states], solution.q[:states]

    def act(self, obs: Array, *, explore: bool, mask: Array | None = None) -> Array:
        action: Array = self.policy[obs]
        if mask is None:
            return action
        # An env may forbid more than its model does. Ties need the solver's own choice, so it comes first.
        best_allowed = np.where(mask, np.nan_to_num(self.q[obs]), -np.inf).argmax(axis=1)
        return np.where(mask[np.arange(len(obs)), action], action, best_allowed)

    def observe(self, transition: Transition) -> None:
        pass
