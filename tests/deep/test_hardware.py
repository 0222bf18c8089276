"""A run's numerical settings hold in all of torch's threads, and are gone after it."""

import pytest
import torch

from rlframe.deep.hardware import computing

CPU = torch.device("cpu")


def flushed_share():
    """Of a product that is large enough for two threads. The bits are read as integers, which nothing flushes."""
    denormals = torch.full((2**20,), 1000, dtype=torch.int32).view(torch.float32)
    return ((denormals * 1.0).view(torch.int32) == 0).float().mean().item()


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@pytest.mark.usefixtures("two_threads")
def test_denormals_are_flushed_in_every_thread_and_only_during_a_run():
    assert flushed_share() == 0
    with computing(CPU, threads=2):
        assert flushed_share() == 1
    assert flushed_share() == 0


def test_cudnn_does_not_choose_by_a_timing_during_a_run(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    with computing(CPU, threads=1):
        assert not torch.backends.cudnn.benchmark
    assert torch.backends.cudnn.benchmark
