"""All the processes that rlframe starts: for ``vector: subprocess``, for ``a3c`` and for sweeps.

A worker is a new interpreter, never a fork. So it inherits no threads and no GPU, does not run the caller's script
again, and behaves alike on every system. What it needs of the caller's code travels as a ``Code``.
"""

from rlframe.run.processes.channel import Channel
from rlframe.run.processes.code import Code
from rlframe.run.processes.worker import Worker, dismiss, hire, reusing_workers

__all__ = ["Channel", "Code", "Worker", "dismiss", "hire", "reusing_workers"]
