"""Which device and how many threads an agent gets. It follows from the config and the machine alone."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch
from threadpoolctl import ThreadpoolController

from rlframe.errors import InputError
from rlframe.machine import cores

WIDE = 50_000
"""The parameters in one network from which more threads, or a GPU, repay their overhead."""
MAX_THREADS = 4
_OMP_PAUSE_SOFT = 1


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
    return min(cores(), MAX_THREADS) if parameters >= WIDE else 1


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


@cache
def _keep_freed_memory() -> None:
    """Without this, every batch of images is given back to the system and faulted in again, page by page.

    Once glibc has freed a mapped block of up to 32 MB, it reuses blocks of that size: see mallopt(3).
    """
    np.empty(31 * 2**20, np.uint8)


def _flush_denormals(on: bool) -> None:
    """The setting is each thread's own. GNU's OpenMP threads copy it when they start, so they are started anew.

    LLVM's and Intel's take it from the calling thread for each piece of work.
    """
    torch.set_flush_denormal(on)
    for library in _thread_pools().select(prefix="libgomp").lib_controllers:
        if pause := getattr(library.dynlib, "omp_pause_resource_all", None):  # Since OpenMP 5.0.
            pause(_OMP_PAUSE_SOFT)


@contextmanager
def computing(device: torch.device, threads: int) -> Iterator[None]:
    """torch gets the threads, and NumPy one, so that two pools never fight. Everything is put back after."""
    cudnn = torch.backends.cudnn
    before, flushed, algorithms = torch.get_num_threads(), 5e-324 * threads == 0, (cudnn.deterministic, cudnn.benchmark)
    _keep_freed_memory()
    try:
        torch.set_num_threads(threads)
        _flush_denormals(True)  # Adam's moments for dead units decay into denormals, which are very slow.
        cudnn.deterministic, cudnn.benchmark = True, False  # A benchmark would choose the algorithm by a timing.
        with (
            _thread_pools().limit(limits=1, user_api="blas"),
            torch.cuda.device(device.index if device.type == "cuda" else -1),
            torch.inference_mode(False),
        ):
            yield
    finally:
        torch.set_num_threads(before)
        _flush_denormals(flushed)
        cudnn.deterministic, cudnn.benchmark = algorithms
