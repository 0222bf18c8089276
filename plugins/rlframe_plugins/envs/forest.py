import numpy as np

from rlframe import option
from rlframe.mdp import FiniteMDP, Layout, Problem


class Forest(Problem):
    """Each year, wait or cut. Cutting or a fire resets the forest's age, which is the state, to 0."""

    shares_model = True

    ages: int = option(3, "The number of ages; the oldest lasts.", ge=2, le=10_000_000)
    fire: float = option(0.1, "The chance of a fire in a year of waiting.", ge=0, le=1)
    wait_reward: float = option(4, "What waiting pays at the oldest age; it pays 0 before.", ge=0)
    cut_reward: float = option(2, "What cutting pays at the oldest age; it pays 1 before, and 0 at age 0.", ge=0)

    def model(self) -> FiniteMDP:
        age, zero, one = np.arange(self.ages), np.zeros(self.ages), np.ones(self.ages)
        oldest = age == self.ages - 1
        grows = age, zero, age + ~oldest, self.wait_reward * oldest, one - self.fire
        burns = age, zero, zero, self.wait_reward * oldest, one * self.fire
        cut = age, one, zero, np.where(oldest, self.cut_reward, age > 0), one
        return FiniteMDP.from_dynamics(np.vstack([np.column_stack(part) for part in (grows, burns, cut)]), start=0)

    def layout(self) -> Layout:
        return Layout(actions=("wait", "cut"))


make = Forest.make
