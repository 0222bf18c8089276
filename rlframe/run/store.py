"""Nested state in one safetensors file: the arrays as tensors, the rest as JSON in its metadata."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from rlframe.errors import InputError
from rlframe.interfaces.records import Array
from rlframe.interfaces.state import State
from rlframe.run.files import atomic
from rlframe.run.migrations import upgraded

FORMAT = 1


class Damaged(InputError):
    """A file is not what was written."""


def save(path: Path, kind: str, state: State) -> None:
    """Contiguous arrays go from their own memory to the disk, without a copy."""
    arrays: dict[str, Array] = {}
    tree = json.dumps(_split(state, "", arrays))
    metadata = {"rlframe_format": str(FORMAT), "kind": kind, "state": tree, "sha256": _digest(tree, arrays)}
    with atomic(path) as partial:
        save_file(arrays, partial, metadata)
        partial.chmod(path.parent.stat().st_mode & 0o666)  # safetensors makes its files private.


def load(path: Path, kind: str) -> State:
    """The arrays are private maps of the file, so loading a buffer needs no room for a second one."""
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
        check_format(path, metadata.get("rlframe_format"))
        if metadata["kind"] != kind:
            raise Damaged(f"{path} is a {metadata['kind']} file, not a {kind} file")
        arrays = _map(path)
        if _digest(metadata["state"], arrays) != metadata["sha256"]:
            raise Damaged(f"{path} is damaged: its checksum does not match")
        state: State = upgraded(_join(json.loads(metadata["state"]), arrays), int(metadata["rlframe_format"]))
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    except (SafetensorError, LookupError, ValueError, TypeError, RecursionError) as error:
        raise Damaged(f"{path} is damaged: {error}") from error
    return state


def check_format(path: Path, version: object) -> None:
    if not str(version).isdecimal() or int(str(version)) < 1:
        raise Damaged(f"{path} is damaged, or was not written by rlframe")
    if int(str(version)) > FORMAT:
        raise InputError(f"{path} has format {version}, but this rlframe reads up to {FORMAT}; upgrade rlframe")


def _split(value: Any, name: str, arrays: dict[str, Array]) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        while name in arrays:  # {"a.b": x} and {"a": {"b": y}}
            name += "_"
        arrays[name] = np.asarray(value, order="C")
        return {"$array" if isinstance(value, np.ndarray) else "$scalar": name}
    if isinstance(value, dict):
        return {_escape(key): _split(item, f"{name}.{key}" if name else key, arrays) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_split(item, f"{name}.{index}", arrays) for index, item in enumerate(value)]
    return value


def _escape(key: str) -> str:
    return f"${key}" if key.startswith("$") else key


def _join(value: Any, arrays: dict[str, Array]) -> Any:
    match value:
        case {"$array": name}:
            return arrays[name]
        case {"$scalar": name}:
            return arrays[name][()]
        case dict():
            return {key.removeprefix("$"): _join(item, arrays) for key, item in value.items()}
        case list():
            return [_join(item, arrays) for item in value]
    return value


def _map(path: Path) -> dict[str, Array]:
    """safetensors has checked the header by now, but its NumPy reader would copy every tensor."""
    content = np.asarray(np.memmap(path, mode="c"))
    start = 8 + int.from_bytes(content[:8].tobytes(), "little")
    arrays = {}
    for name, entry in json.loads(content[8:start].tobytes()).items():
        if name != "__metadata__":
            code, (begin, end) = entry["dtype"], entry["data_offsets"]
            dtype = "?" if code == "BOOL" else f"<{code[0].lower()}{int(code[1:]) // 8}"
            arrays[name] = content[start + begin : start + end].view(dtype).reshape(entry["shape"])
    return arrays


def _digest(tree: str, arrays: dict[str, Array]) -> str:
    digest = hashlib.sha256(tree.encode())
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
