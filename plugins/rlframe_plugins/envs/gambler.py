import numpy as np

from rlframe import option
from rlframe.mdp import FiniteMDP, Problem


class Gambler(Problem):
    """The state is the capital and the action the stake on a coin toss. Reaching the goal pays 1.

    The stake 0 exists only once the game is over. Any capital short of the goal may start.
    """

    shares_model = True

    win_probability: float = option(0.4, "The chance of winning a toss.", ge=0, le=1)
    goal: int = option(100, "The capital that wins the game.", ge=2, le=4000)

    def model(self) -> FiniteMDP:
        capital, stake = np.indices((self.goal + 1, self.goal // 2 + 1))
        most = np.minimum(capital, self.goal - capital)
        allowed = (stake <= most) & ((stake > 0) | (most == 0))
        capital, stake, playing = capital[allowed], stake[allowed], most[:, 0] > 0
        reached, chance = (
            (stake > 0) & (capital + stake == self.goal),
            np.full(len(stake), self.win_probability),
        )
        won = np.column_stack([capital, stake, capital + stake, reached, chance])
        lost = np.column_stack([capital, stake, capital - stake, 0 * chance, 1 - chance])
        return FiniteMDP.from_dynamics(np.vstack([won, lost]), start=playing / playing.sum())


make = Gambler.make
