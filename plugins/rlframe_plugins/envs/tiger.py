import numpy as np

from rlframe import option
from rlframe.mdp import POMDP, Layout, Problem


class Tiger(Problem):
    """A tiger is behind the left or the right door. Listening costs 1 and hints at the side.

    Opening its door costs 100 and opening the other pays 10. Then the tiger hides anew.
    """

    shares_model = True

    accuracy: float = option(0.85, "The chance that listening tells the right side.", ge=0, le=1)

    def model(self) -> POMDP:
        even, right, wrong = np.full((2, 2), 0.5), self.accuracy, 1 - self.accuracy
        return POMDP(
            transitions=np.stack([np.eye(2), even, even], axis=1),
            rewards=[[-1, -100, 10], [-1, 10, -100]],
            emissions=[[[right, wrong], [wrong, right]], even, even],
        )

    def layout(self) -> Layout:
        return Layout(actions=("listen", "open left", "open right"), states=("tiger left", "tiger right"))


make = Tiger.make
