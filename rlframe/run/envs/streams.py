"""One seed gives one run, also where an env draws from a global generator or samples its own spaces.

Such an env is given a stream of its own: before each of its calls, the global generators are seeded from its
episode's seed and step. It then does the same beside any other envs, in a worker, and when it is replayed.
That is slow, so the first env is watched for a while, and envs that are not seen to draw are spared.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces

from rlframe.run.factory import Env
from rlframe.run.seeds import position, seed_globals
from rlframe.run.wrappers import layers

WATCHED_CALLS = 50


class Streams:
    def __init__(self, members: list[Env], position_of: Callable[[int], tuple[int, int]]) -> None:
        """``position_of(index)`` gives an env's episode seed, and the steps that it has taken since."""
        self.members, self.position_of = members, position_of
        self.envs = list(members)
        """What to call in the place of ``members``. It changes in place, even while the envs are stepped in turn."""
        self.close = lend_global_generator(members)
        self._resting: dict[int, Any] = {}
        self.set(WATCHED_CALLS)

    def rest(self, results: dict[int, tuple[Any, ...]]) -> None:
        """Until ``wake``, the envs with these indices are not stepped, and each of their steps gives this result."""
        self._resting |= {index: _Resting(result) for index, result in results.items()}
        self.set(self.watch)

    def wake(self) -> None:
        self._resting = {}
        self.set(self.watch)

    def set(self, watch: int | None) -> None:
        self.watch = watch
        """How many more calls of the first env are watched. None once it has drawn."""
        seeded = len(self.members) if watch is None else min(watch, 1)
        self.envs[:] = [*(_Seeded(self, index) for index in range(seeded)), *self.members[seeded:]]
        for index, resting in self._resting.items():
            self.envs[index] = resting

    def call(self, index: int, is_step: bool, method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        seed, steps = self.position_of(index)
        seed_globals(seed, steps + is_step)
        if self.watch is None:
            return method(*arguments, **options)
        before = position()
        result = method(*arguments, **options)
        if position() != before:
            self.set(None)
        elif self.watch == 1:
            self.set(0)
        else:
            self.watch -= 1
        return result


class _Resting(NamedTuple):
    result: tuple[Any, ...]

    def step(self, action: Any) -> tuple[Any, ...]:
        return self.result


class _Seeded(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, streams: Streams, index: int) -> None:
        super().__init__(streams.members[index])
        self._streams, self._index = streams, index

    def reset(self, **options: Any) -> Any:
        return self._streams.call(self._index, False, self.env.reset, **options)

    def step(self, action: Any) -> Any:
        return self._streams.call(self._index, True, self.env.step, action)


def lend_global_generator(envs: Sequence[Any]) -> Callable[[], None]:
    """Let the spaces that the envs hold sample from NumPy's global generator, until the returned function is called.

    Gymnasium seeds a space from the operating system, whatever seed ``reset`` is given.
    """
    held = (value for env in envs for layer in layers(env) for value in _attributes(layer))
    before = {id(space): (space, space._np_random) for value in held for space in _spaces(value)}
    shared = np.random.Generator(np.random.get_bit_generator())  # type: ignore[attr-defined]
    for space, _ in before.values():
        space._np_random = shared

    def give_back() -> None:
        for space, generator in before.values():
            space._np_random = generator

    return give_back


def _attributes(layer: Any) -> list[Any]:
    of_class = [getattr(layer, name, None) for name in ("observation_space", "action_space")]
    return [*of_class, *vars(layer).values()]


def _spaces(value: Any) -> Iterator[Any]:
    if isinstance(value, spaces.Space):
        yield value
        if isinstance(value, spaces.Dict | spaces.Tuple):
            for part in value.values() if isinstance(value, spaces.Dict) else value:
                yield from _spaces(part)
