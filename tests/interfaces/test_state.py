from collections import deque

import numpy as np
import pytest
import torch

from rlframe import Stateful
from rlframe.run import store


class Holder(Stateful):
    transient = ("scratch",)

    def __init__(self):
        self.rng, self.table, self.count = np.random.default_rng(0), np.zeros(3), np.float32(0)
        self.recent, self.by_name, self.scratch = deque(maxlen=2), {"$odd.key": []}, object()
        self.layer = torch.nn.BatchNorm1d(1)
        self.optimizer = torch.optim.Adam(self.layer.parameters())

    def step(self):
        self.table += self.rng.random(3)
        self.count += np.float32(0.1)
        self.recent.append(self.table.copy())
        self.by_name["$odd.key"].append(float("inf"))
        self.optimizer.zero_grad()
        self.layer(torch.tensor(self.table[:, None]).float()).pow(3).sum().backward()
        self.optimizer.step()
        return repr((self.table, self.count, self.recent, self.by_name, self.layer.state_dict()))


def test_an_object_continues_exactly_from_a_file(tmp_path):
    one, other = Holder(), Holder()
    table = other.table
    for _ in range(3):
        one.step()
    store.save(tmp_path / "state", "checkpoint", one.state_dict())
    other.load_state_dict(store.load(tmp_path / "state", "checkpoint"))
    assert other.step() == one.step()
    assert other.table is table


def test_attributes_that_start_as_none_get_their_type_back():
    one, other = Holder(), Holder()
    one.pair, one.last, other.pair, other.last = (1, 2), torch.ones(2), None, None
    other.load_state_dict(one.state_dict())
    assert other.pair == (1, 2)
    assert torch.equal(other.last, one.last)


def test_an_object_is_not_passed_over_for_being_callable():
    class Noise:
        def __call__(self): ...

    holder = Holder()
    holder.function, holder.noise = np.tanh, Noise()
    with pytest.raises(TypeError, match=r"Holder\.noise is a Noise"):
        holder.state_dict()


def test_what_cannot_be_saved_is_named():
    holder = Holder()
    holder.seen = {1, 2}
    with pytest.raises(TypeError, match=r"Holder\.seen is a set"):
        holder.state_dict()
