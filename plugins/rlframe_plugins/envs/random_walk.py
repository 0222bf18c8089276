import numpy as np

from rlframe import option
from rlframe.mdp import FiniteMDP, Problem


class RandomWalk(Problem):
    """A reward process: from the middle, step left or right by a fair coin. Leaving on the right pays 1.

    The first and the last state are the two exits.
    """

    shares_model = True

    states: int = option(5, "The states between the exits.", ge=1, le=10_000_000)
    left_reward: float = option(0, "What leaving on the left pays.", ge=-1e9, le=1e9)

    def model(self) -> FiniteMDP:
        last = self.states + 1
        here = np.repeat(np.arange(1, last), 2)
        there = here + np.tile([-1, 1], self.states)
        rewards = (there == last) + self.left_reward * (there == 0)
        steps = np.column_stack([here, 0 * here, there, rewards, np.full(len(here), 0.5)])
        return FiniteMDP.from_dynamics(np.vstack([steps, (0, 0, 0, 0, 1), (last, 0, last, 0, 1)]), start=last // 2)


make = RandomWalk.make
