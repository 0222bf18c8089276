"""Two problems whose states look alike, so that only a stochastic policy does well. Importing this registers them."""

from collections.abc import Sequence
from typing import Any

import gymnasium
from gymnasium.wrappers import TransformObservation

from rlframe.mdp import FiniteMDP, Layout, ModelEnv

Env = gymnasium.Env[Any, Any]


def short_corridor(aliased: bool = True, render_mode: str | None = None) -> Env:
    """Three cells and then the goal, at −1 a step (Sutton & Barto, example 13.1). The second swaps left and right.

    All cells look the same. The best policy goes right with probability 2 − √2, and earns −11.66.
    """
    successors = (0, 1), (2, 0), (1, 3), (3, 3)
    steps = [(cell, move, to, -(cell < 3), 1) for cell, pair in enumerate(successors) for move, to in enumerate(pair)]
    layout = Layout(actions=tuple("←→"), grid=(1, 4), marks={3: "G"})
    env = ModelEnv(FiniteMDP.from_dynamics(steps, start=0), layout=layout, render_mode=render_mode)
    return _seen_as(env, (0, 0, 0, 0)) if aliased else env


def aliased_gridworld(aliased: bool = True, render_mode: str | None = None) -> Env:
    """A row of five cells. Going down from the middle pays 1, and from either end −1; both end the episode.

    Only the neighbouring walls are seen, so the second and fourth cells look the same. The best
    policy goes left or right there by a fair coin.
    """
    end, prizes = 5, {0: -1, 2: 1, 4: -1}
    steps = [(end, move, end, 0, 1) for move in range(4)]
    for cell in range(5):
        up, right, down, left = cell, min(cell + 1, 4), end if cell in prizes else cell, max(cell - 1, 0)
        steps += [
            (cell, move, to, prizes[cell] if to == end else 0, 1) for move, to in enumerate((up, right, down, left))
        ]
    model = FiniteMDP.from_dynamics(steps, start=[0.2] * 5 + [0])
    env = ModelEnv(model, layout=Layout(actions=tuple("↑→↓←")), render_mode=render_mode)
    return _seen_as(env, (0, 1, 2, 1, 3, 4)) if aliased else env


def _seen_as(env: Env, views: Sequence[int]) -> Env:
    """A wrapper, so that the model of the hidden states is not mistaken for one of the observations."""
    return TransformObservation(env, views.__getitem__, gymnasium.spaces.Discrete(max(views) + 1))


gymnasium.register("rlframe/ShortCorridor-v0", f"{__name__}:short_corridor", max_episode_steps=1000)
gymnasium.register("rlframe/AliasedGridworld-v0", f"{__name__}:aliased_gridworld", max_episode_steps=100)
