"""Models in ``.npz`` files. Nothing in a file is ever unpickled."""

import os
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from rlframe.errors import InputError, unknown
from rlframe.interfaces.records import Array
from rlframe.mdp import checks
from rlframe.mdp.model import FiniteMDP, PerOutcome
from rlframe.mdp.pomdp import POMDP
from rlframe.paths import user_path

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
            return FiniteMDP(transitions, rewards, allowed=arrays.get("allowed"), start=arrays.get("start"))
        if "allowed" in arrays:
            raise InputError("a POMDP allows every action, so it cannot hold `allowed`")
        return POMDP(transitions, rewards, arrays["emissions"], start=arrays.get("start"))
    except InputError as error:
        raise InputError(*(f"{path}: {line}" for line in str(error).splitlines())) from None


def save_model(path: str | os.PathLike[str], mdp: FiniteMDP, **more: Array) -> None:
    rows, rewards = mdp.outcomes
    arrays: dict[str, Any] = {name: getattr(rows, name) for name in _CSR} | {"start": mdp.start} | more
    arrays |= {"rewards": mdp.rewards} if rewards is None else {"outcome_rewards": rewards}
    if not mdp.allowed.all():
        arrays["allowed"] = mdp.allowed
    with user_path(path).open("wb") as file:  # Given a name, NumPy would append a suffix.
        np.savez(file, **arrays)


def _read(path: Path) -> dict[str, Array]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            return {_SHORT.get(name, name): np.asarray(archive[name]) for name in archive.files}
    except FileNotFoundError:
        raise InputError(f"there is no file {path}") from None
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} cannot be read as an .npz file of plain arrays: {error}") from None


def _sparse(arrays: dict[str, Array]) -> Any:
    if not arrays.keys() >= set(_CSR) or arrays.get("format", np.array("csr")).astype(str).tolist() != "csr":
        raise InputError(f"needs `transitions`, or the parts of a CSR matrix: {', '.join(_CSR)}")
    if any(arrays[name].dtype.kind not in "iu" for name in _CSR[1:]):
        raise InputError("the indices, indptr and shape of a CSR matrix should be integers")
    data = checks.numbers(arrays["data"], "data")
    try:
        return sparse.csr_array((data, arrays["indices"], arrays["indptr"]), tuple(arrays["shape"].tolist()))
    except (TypeError, ValueError) as error:
        raise InputError(f"holds no valid CSR matrix: {error}") from None
