"""Runs a function that is written once, in plain torch, in the fastest way that is safe.

Small networks spend their time in torch's per-operation overhead, not in arithmetic. So the
operations of one call are recorded, backward pass and optimiser included, and later calls repeat
them on fixed memory: as a program of compiled kernels on a CPU, as a CUDA graph on a GPU.

A recording freezes Python. So only code that promises to be ``replayable`` is recorded, and the
promise is audited against eager torch while the run goes on.
"""

from rlframe.deep.executor.executor import Executor, Finding, examining

__all__ = ["Executor", "Finding", "examining"]
