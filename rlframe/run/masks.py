"""The one reader of action masks.

An env may give its mask in ``info``, in its observation, or through a method ``action_masks()``. The factory
moves the last two into ``info``, and everything else reads it from there.
"""

from collections.abc import Callable, Sequence
from functools import partial
from inspect import getattr_static
from itertools import pairwise
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorActionWrapper, VectorEnv, VectorWrapper

from rlframe.errors import InputError
from rlframe.interfaces.records import Array
from rlframe.run.wrappers import Spliced, layers, wrap_layer
from rlframe.spaces import Actions

MASK = "action_mask"


def with_masks_in_info(env: Any, *, expected: bool = False) -> Any:
    """``env``, wrapped where that is needed. If a mask is ``expected``, ``reset`` gives the key even without one."""
    is_vector = isinstance(env, VectorEnv)
    space_name = "single_action_space" if is_vector else "action_space"
    if isinstance(getattr(env, space_name, None), spaces.Box):
        return env
    wrapper = _VectorMaskInInfo if is_vector else _MaskInInfo
    stack = list(layers(env))
    if changers := [index for index, pair in enumerate(pairwise(stack)) if _changes_actions(*pair)]:
        above, below = stack[: changers[0] + 1], stack[changers[0] + 1 :]
        if own := [layer for layer in above if getattr_static(layer, "action_masks", None)]:
            return wrapper(env, partial(_ask, own[0]), overrules=True)
        refusal = (
            f"{type(above[-1]).__name__} changes the actions, so the mask of the env inside it does not fit them; "
            "give the wrapper its own action_masks()"
        )
        if any(_has_method(layer) or _observes_mask(layer) for layer in below):
            raise InputError(refusal)
        # A mask in info shows only later. A wrapper with a reset of its own may have translated it.
        untouched = all(type(layer).reset.__module__.startswith("gymnasium.") for layer in above)
        if untouched and not isinstance(getattr(below[0], space_name, None), spaces.Box):
            env = wrap_layer(env, below[0], partial(_VectorNoMask if is_vector else _NoMask, _refusal=refusal))
    # The outermost layer that shows a mask has the last word, and a wrapper that flattens it away has none.
    for layer in stack:
        if _has_method(layer):
            return wrapper(env, partial(_ask, layer))
        if _observes_mask(layer):
            return wrap_layer(env, layer, lambda inner: wrapper(inner, lambda obs: obs[MASK]))
    return wrapper(env, None) if expected else env


def _changes_actions(outer: Any, inner: Any) -> bool:
    is_declared = isinstance(outer, gymnasium.ActionWrapper | VectorActionWrapper)
    return is_declared or outer.action_space != getattr(inner, "action_space", outer.action_space)


def _has_method(layer: Any) -> bool:
    return callable(getattr(layer, "action_masks", None))


def _observes_mask(layer: Any) -> bool:
    return isinstance(space := getattr(layer, "observation_space", None), spaces.Dict) and MASK in space.spaces


def _ask(layer: Any, obs: Any) -> Any:
    return layer.action_masks()


class MaskRefusal(Spliced):
    def reset(self, **arguments: Any) -> Any:
        if (result := self.env.reset(**arguments))[1].get(MASK) is not None:
            raise InputError(self._refusal)
        return result


class _NoMask(MaskRefusal, gymnasium.Wrapper[Any, Any, Any, Any]):
    pass


class _VectorNoMask(MaskRefusal, VectorWrapper):
    pass


class _MaskSource(Spliced):
    def __init__(self, env: Any, read: Callable[[Any], Any] | None, *, overrules: bool = False) -> None:
        super().__init__(env, _read_mask=read, _overrules=overrules)

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(**arguments)
        return obs, {MASK: None} | self._with_mask(obs, info)

    def step(self, action: Any) -> tuple[Any, ...]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        # A game that is over has no moves to list, and its env may not expect to be asked.
        over = not isinstance(self, VectorEnv) and terminated
        return obs, reward, terminated, truncated, info if over else self._with_mask(obs, info)

    def _with_mask(self, obs: Any, info: dict[str, Any]) -> dict[str, Any]:
        if self._read_mask is None or (info.get(MASK) is not None and not self._overrules):
            return info
        mask = self._read_mask(obs)
        if isinstance(self, VectorEnv):
            return info | {MASK: list(zip(*mask, strict=True)) if isinstance(mask, tuple) else mask, f"_{MASK}": None}
        return info | {MASK: mask}


class _MaskInInfo(_MaskSource, gymnasium.Wrapper[Any, Any, Any, Any]):
    pass


class _VectorMaskInInfo(_MaskSource, VectorWrapper):
    pass


def read_masks(infos: Sequence[dict[str, Any]], actions: Actions) -> Array:
    """A new bool [N,n] from the infos of single envs. An env that gives no mask allows everything."""
    masks = [info.get(MASK) for info in infos]
    return actions.encode_mask([np.ones(actions.mask_size, bool) if one is None else one for one in masks])


def read_vector_masks(info: dict[str, Any], actions: Actions, num_envs: int) -> Array:
    """The same from a vector env's info, in which ``_action_mask`` tells the envs that gave one."""
    given, rows = info.get(MASK), info.get(f"_{MASK}")
    if given is not None and (rows is None or rows.all()):
        return actions.encode_mask(given)
    mask = np.ones((num_envs, actions.n), bool)
    if given is not None and rows is not None and rows.any():
        mask[rows] = actions.encode_mask(given[rows])
    return mask


def refuse_empty(mask: Array, actions: Actions, ended: Any = False) -> None:
    """A mask may allow nothing only where the episode has ``ended``. There it is changed to allow everything."""
    if (empty := ~actions.allows_any(mask)).any():
        if (empty & ~np.asarray(ended)).any():
            raise ValueError(f"{MASK} allows no action, but the episode goes on; end it, or allow an action that waits")
        mask[empty] = True
