"""A dodging game in pixels."""

import numpy as np
from gymnasium import spaces

from rlframe import Array, option
from rlframe.compiled import CompiledEnv, Spaces, integer, uniform

PLAYER, SHOT = 4, 2
"""Their widths in pixels. Both are ``SHOT`` high."""


class Dodge(CompiledEnv):
    """Move left (0), stay (1) or move right (2) to dodge falling shots. Each step pays 1, and a hit is the end.

    The state's first row holds the player's left column. Each further one is a row of the picture above the player,
    and holds 1 + the left column of the shot whose top is there, or 0.
    """

    size: int = option(12, "The side of the picture.", ge=10, le=256)
    fire: float = option(0.25, "The chance of a new shot in each step that allows one.", ge=0, le=1)
    reload: int = option(7, "Steps after a shot, while it still falls, before the next can start.", ge=SHOT, le=256)
    aim: float = option(0.5, "The share of shots that start above the player; the rest start anywhere.", ge=0, le=1)

    def spaces(self) -> Spaces:
        picture = spaces.Box(0, 255, (self.size, self.size), np.uint8)
        return Spaces(picture, spaces.Discrete(3), np.zeros(self.size - SHOT, np.int64))

    def reset(self, state: Array, rng: Array) -> None:
        state[0] = integer(rng, self.size - PLAYER + 1)

    def step(self, state: Array, action: int, rng: Array) -> tuple[float, bool]:
        player = state[0] = min(max(state[0] + action - 1, 0), self.size - PLAYER)
        landing = state[-1] - 1
        for row in range(len(state) - 1, 1, -1):
            state[row] = state[row - 1]
        state[1] = 0
        if not state[1 : 1 + self.reload].any() and uniform(rng) < self.fire:
            aimed = uniform(rng) < self.aim
            state[1] = 1 + (player + integer(rng, PLAYER - SHOT + 1) if aimed else integer(rng, self.size - SHOT + 1))
        return 1.0, landing >= 0 and player - SHOT < landing < player + PLAYER

    def observe(self, state: Array, obs: Array) -> None:
        obs[-SHOT:, state[0] : state[0] + PLAYER] = 255
        for row in range(len(state) - 1):
            column = state[1 + row] - 1
            if column >= 0:
                obs[row : row + SHOT, column : column + SHOT] = 255

    def recover(self, obs: Array, state: Array) -> None:
        state[0], state[1:], row = obs[-1].argmax(), 0, 0
        while row < len(state) - 1:
            if obs[row].any():
                state[1 + row] = 1 + obs[row].argmax()
                row += SHOT - 1
            row += 1

    def render(self, state: Array) -> Array:
        picture = np.zeros((self.size, self.size), np.uint8)
        self.observe(state, picture)
        return np.kron(picture[..., None], np.ones((16, 16, 3), np.uint8))


make = Dodge.make
