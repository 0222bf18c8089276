"""What a model's single and vector envs share."""

from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from rlframe.arrays import Array, State
from rlframe.errors import InputError
from rlframe.mdp import checks
from rlframe.mdp.layout import Layout
from rlframe.mdp.model import FiniteMDP
from rlframe.mdp.pomdp import POMDP
from rlframe.mdp.sampling import Sampler
from rlframe.saving import restore

Model = FiniteMDP | POMDP

_samplers: WeakValueDictionary[int, Sampler] = WeakValueDictionary()
"""By the id of the model, which its sampler keeps alive."""


def _sampler_of(model: Model) -> Sampler:
    """Envs of one model share its tables."""
    sampler = _samplers[id(model)] = _samplers.get(id(model)) or Sampler(model)
    return sampler


class Simulation:
    np_random: np.random.Generator
    state: Any
    elapsed: Any
    """Steps of the current episode."""
    made_from: object = None
    """What a ``Problem`` built. While one env holds it, further copies share it."""

    def __init__(
        self, model: Model, layout: Layout | None, time_limit: int | None, change: tuple[int, Model] | None
    ) -> None:
        if not isinstance(model, Model):
            raise InputError(("model", f"should be a FiniteMDP or a POMDP, not a {type(model).__name__}"))
        self.layout = layout or Layout()
        self.time_limit = 2**62 if time_limit is None else checks.whole(time_limit, "time_limit", 1)
        self._before = _sampler_of(model)
        self._change_at, self._after = (change[0], _sampler_of(change[1])) if change else (0, self._before)
        if len({(s.mdp.allowed.shape, s.observations) for s in (self._before, self._after)}) > 1:
            raise InputError(("change", "should keep the numbers of states, actions and observations"))
        self._before.starts  # noqa: B018 - A model without a start is refused now, not at the first reset.
        self._masked = not (self._before.mdp.allowed.all() and self._after.mdp.allowed.all())
        self.total_steps = 0

    @property
    def model(self) -> Model:
        """The exact model, as it is now."""
        return self._sampler.model

    @property
    def _sampler(self) -> Sampler:
        return self._after if self.total_steps >= self._change_at else self._before

    def state_dict(self) -> State:
        counters = {name: np.array(getattr(self, name)) for name in ("state", "elapsed", "total_steps")}
        return counters | {"generator": self.np_random.bit_generator.state}

    def load_state_dict(self, state: State) -> None:
        restore(self.np_random, state["generator"])
        for name in ("state", "elapsed", "total_steps"):
            saved = checks.shaped(np.array(state[name], np.int64), name, np.shape(getattr(self, name)))
            setattr(self, name, saved if saved.ndim else int(saved))

    def _info(self, state: Array | int) -> dict[str, Any]:
        return {"action_mask": self._sampler.mdp.allowed[state].astype(np.int8)} if self._masked else {}
