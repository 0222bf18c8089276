"""Which device and how many threads an agent gets. It follows from the config and the machine alone."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch
from threadpoolctl import ThreadpoolController

from rlframe.errors import InputError

WIDE = 50_000
"""The parameters in one network from which more threads, or a GPU, repay their overhead."""
MAX_THREADS = 4


def choose_device(name: str, parameters: int) -> torch.device:
    if name == "auto":
        name = "cuda" if parameters >= WIDE and torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cpu":
        return device
    if (device.index or 0) >= torch.cuda.device_count():
        raise InputError(
            ("device", f"there is no {name} device here (torch sees {torch.cuda.device_count()}); use cpu")
        )
    torch.cuda.init()
    return torch.device("cuda", device.index or 0)


def choose_threads(parameters: int) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, MAX_THREADS) if parameters >= WIDE else 1


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


@cache
def _keep_freed_memory() -> None:
    """Without this, every batch of images is given back to the system and faulted in again, page by page.

    Once glibc has freed a mapped block of up to 32 MB, it reuses blocks of that size: see mallopt(3).
    """
    np.empty(31 * 2**20, np.uint8)


@contextmanager
def computing(device: torch.device, threads: int) -> Iterator[None]:
    """torch gets the threads, and NumPy one, so that two pools never fight. Everything is put back after."""
    before, flushed = torch.get_num_threads(), 5e-324 * threads == 0
    deterministic = torch.backends.cudnn.deterministic
    _keep_freed_memory()
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # Adam's moments for dead units decay into denormals, which are very slow.
    torch.backends.cudnn.deterministic = True
    try:
        with (
            _thread_pools().limit(limits=1, user_api="blas"),
            torch.cuda.device(device.index if device.type == "cuda" else -1),
        ):
            yield
    finally:
        torch.set_num_threads(before)
        torch.set_flush_denormal(flushed)
        torch.backends.cudnn.deterministic = deterministic
