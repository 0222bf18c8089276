"""Compiled envs with all that the classic control problems lack: pixels, integers, chance and odd spaces."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import rlframe
from rlframe.compiled import CompiledEnv, Spaces, integer


class Catch(CompiledEnv):
    """Catch a ball that drifts as it falls. The state is the ball's row and column, and the paddle's column."""

    size: int = rlframe.option(5, "The side of the picture.", ge=3)

    def spaces(self):
        picture = spaces.Box(0, 255, (self.size, self.size), np.uint8)
        return Spaces(picture, spaces.Discrete(3, start=-1), np.zeros(3, np.int16))

    def constants(self):
        return {"shades": np.array([100, 155], np.uint8)}

    def reset(self, state, rng):
        state[1], state[2] = integer(rng, self.size), self.size // 2

    @rlframe.kernel
    def step(self, state, action, rng):
        last = self.size - 1
        state[0] += 1
        state[1] = min(max(state[1] + (integer(rng, 8) == 0), 0), last)
        state[2] = min(max(state[2] + action, 0), last)
        return 1.0 * (state[0] == last and state[1] == state[2]), state[0] == last

    def observe(self, state, obs):
        obs[state[0], state[1]] += self.shades[0]
        obs[-1, state[2]] += self.shades[1]

    def recover(self, obs, state):
        for row in range(self.size):
            for column in range(self.size):
                if obs[row, column] in (100, 255):
                    state[0], state[1] = row, column
                if obs[row, column] > 100:
                    state[2] = column

    def render(self, state):
        return np.full((8, 8, 3), state[0], np.uint8)


class Echo(CompiledEnv):
    """Shows its last action, and pays the sum of the first and 1 / the last."""

    finite: bool = rlframe.option(False, "Whether the actions are discrete.")

    def spaces(self):
        bounded = spaces.Box(np.array([0, 10], np.float32), np.array([1, 20], np.float32))
        actions = spaces.MultiDiscrete([2, 3], start=[-1, 5]) if self.finite else bounded
        return Spaces(spaces.Box(-20, 20, (2,), np.float64), actions)

    def reset(self, state, rng):
        pass

    def step(self, state, action, rng):
        state[:] = action
        return action[0] + 1 / action[1], False


class Corridor(CompiledEnv):
    """Walk right from cell 1 to cell 5."""

    prize: float = rlframe.option(1.0, "For the last step.")

    def spaces(self):
        return Spaces(spaces.Discrete(5, start=1), spaces.Discrete(2))

    def reset(self, state, rng):
        state[0] = 1

    def step(self, state, action, rng):
        state[0] = max(state[0] + 2 * action - 1, 1)
        return self.prize * self.prize * (state[0] == 5), state[0] == 5


@rlframe.kernel
def paint(array, index):
    array[index] = 1


for rules in Catch, Echo, Corridor:
    gym.register(f"compiled/{rules.__name__}-v0", rules.make, vector_entry_point=rules.make, max_episode_steps=20)
