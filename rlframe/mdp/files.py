"""Models in ``.npz`` files. Nothing in a file is ever unpickled."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from rlframe.arrays import Array
from rlframe.errors import InputError, unknown
from rlframe.machine import free_memory, user_path
from rlframe.mdp import checks
from rlframe.mdp.model import FiniteMDP, PerOutcome
from rlframe.mdp.pomdp import POMDP

_CSR = ("data", "indices", "indptr", "shape")
_KNOWN = (
    "transitions",
    *_CSR,
    "format",
    "_is_array",
    "rewards",
    "outcome_rewards",
    "allowed",
    "start",
    "emissions",
)
_SHORT = {"P": "transitions", "R": "rewards"}


def load_model(path: str | os.PathLike[str]) -> FiniteMDP | POMDP:
    """The model in a file: a POMDP if it holds ``emissions``."""
    arrays = _read(user_path(path))
    try:
        if strange := sorted(arrays.keys() - set(_KNOWN)):
            raise InputError(*(unknown("array", name, _KNOWN) for name in strange))
        transitions = arrays["transitions"] if "transitions" in arrays else _sparse(arrays)
        if ("rewards" in arrays) == ("outcome_rewards" in arrays):
            raise InputError("needs either `rewards` or `outcome_rewards`")
        rewards = arrays["rewards"] if "rewards" in arrays else PerOutcome(arrays["outcome_rewards"])
        if "emissions" not in arrays:
            unknown_start = "start" in arrays and arrays["start"].shape == (0,)
            start = None if unknown_start else arrays.get("start")
            mdp = FiniteMDP(transitions, rewards, allowed=arrays.get("allowed"), start=start)
            return mdp.starting(None) if unknown_start else mdp
        if "allowed" in arrays:
            raise InputError("a POMDP allows every action, so it cannot hold `allowed`")
        return POMDP(transitions, rewards, arrays["emissions"], start=arrays.get("start"))
    except InputError as error:
        raise InputError(*(f"{path}: {line}" for line in str(error).splitlines())) from None


def save_model(path: str | os.PathLike[str], mdp: FiniteMDP, **more: Array) -> None:
    rows, rewards = mdp.outcomes
    arrays: dict[str, Any] = {name: getattr(rows, name) for name in _CSR} | more
    arrays["start"] = mdp.start if mdp.has_start else np.empty(0)
    arrays |= {"rewards": mdp.rewards} if rewards is None else {"outcome_rewards": rewards}
    if not mdp.allowed.all():
        arrays["allowed"] = mdp.allowed
    with user_path(path).open("wb") as file:  # Given a name, NumPy would append a suffix.
        np.savez(file, **arrays)


def _read(path: Path) -> dict[str, Array]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            _check_sizes(archive.zip)
            return {_SHORT.get(name, name): np.asarray(archive[name]) for name in archive.files}
    except FileNotFoundError:
        raise InputError(f"there is no file {path}") from None
    except Exception as error:  # Between them, zipfile and NumPy's header parser raise a dozen kinds.
        raise InputError(f"{path} cannot be read as an .npz file of plain arrays: {error}") from None


def _check_sizes(archive: Any) -> None:
    """From the headers alone, before NumPy sets memory aside for what they claim."""
    npy, needed = np.lib.format, 0
    for member in archive.infolist():
        with archive.open(member) as file:
            read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
            shape, _, dtype = read_header(file)
        if max(1, dtype.itemsize) * math.prod(max(1, side) for side in shape) > member.file_size:
            raise ValueError(f"{member.filename} claims the shape {shape!s:.80}, but holds {member.file_size:,} bytes")
        needed += math.prod(shape) * max(8, dtype.itemsize)  # Numbers become float64.
    free, where = free_memory()
    if needed > free:
        raise ValueError(f"they take {needed / 1e9:,.1f} GB of memory, but {free / 1e9:,.1f} GB is free {where}")


def _sparse(arrays: dict[str, Array]) -> Any:
    if not arrays.keys() >= set(_CSR) or arrays.get("format", np.array("csr")).astype(str).tolist() != "csr":
        raise InputError(f"needs `transitions`, or the parts of a CSR matrix: {', '.join(_CSR)}")
    if any(arrays[name].dtype.kind not in "iu" for name in _CSR[1:]):
        raise InputError("the indices, indptr and shape of a CSR matrix should be integers")
    data = checks.numbers(arrays["data"], "data")
    try:
        return sparse.csr_array((data, arrays["indices"], arrays["indptr"]), tuple(arrays["shape"].tolist()))
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"holds no valid CSR matrix: {error}") from None
