"""Nested state in one safetensors file: the arrays as tensors, the rest as JSON in its metadata."""

import hashlib
import json
import os
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr
from safetensors.numpy import save_file

from rlframe.errors import InputError
from rlframe.interfaces.records import Array
from rlframe.interfaces.state import State
from rlframe.run.files import atomic
from rlframe.run.migrations import upgraded

FORMAT = 2

MAX_HEADER = 100_000_000
"""The bytes that safetensors allows for the metadata and the list of tensors. The next two limits keep within it."""
MAX_TENSORS = 20_000
"""Beyond this many, small arrays share one tensor."""
MAX_TREE = 10_000_000
"""A JSON tree of more characters is stored as a tensor."""
SMALL_BYTES = 2**20
"""An array below this size may be copied on its way to or from a file."""
MAPS_CHECKPOINTS = os.name != "nt"
"""Windows cannot delete or replace a file while an array that maps it is alive."""

_DTYPES = {"BOOL": np.dtype(bool)} | {
    f"{kind.upper()}{8 * size}": np.dtype(f"<{kind}{size}")
    for kind, sizes in (("u", (1, 2, 4, 8)), ("i", (1, 2, 4, 8)), ("f", (2, 4, 8)))
    for size in sizes
}
"""Those that both NumPy and safetensors have, by safetensors' names."""
_TENSOR_DTYPES = frozenset(_DTYPES.values())
_PACKED, _TREE = "$packed", "$state"
_JSON_VALUES = (type(None), bool, int, float, str)


class Damaged(InputError):
    """A file is not what was written."""


def check(state: Any, name: str) -> None:
    """Refuse what ``save`` could not write, naming its place in ``name``. Nothing is copied or written."""
    if type(state) in _JSON_VALUES:
        return
    if isinstance(state, np.ndarray) and state.dtype.hasobject and not state.dtype.names:
        state = state.ravel().tolist()
    if isinstance(state, dict | list | tuple):
        for key, item in state.items() if isinstance(state, dict) else enumerate(state):
            if isinstance(state, dict) and not isinstance(key, str):
                raise InputError(f"{name} cannot be saved: its key {key!r:.40} is no text")
            if type(item) not in _JSON_VALUES:
                check(item, f"{name}.{key}")
    elif isinstance(state, np.ndarray | np.generic):
        if state.dtype.hasobject or hasattr(state, "mask"):
            raise InputError(f"{name} cannot be saved: it is a masked array, or has objects in its fields")
    elif not isinstance(state, _JSON_VALUES):
        advice = "use arrays, numbers and text, or lists and dicts of them"
        raise InputError(f"{name} cannot be saved: it is a {type(state).__name__}; {advice}")


def save(path: Path, kind: str, state: State) -> None:
    """Contiguous arrays go from their own memory to the disk, without a copy."""
    check(state, kind)
    splitter = _Splitter()
    tree, arrays = json.dumps(splitter.split(state, "")), splitter.tensors
    if splitter.packed:
        arrays[_PACKED] = np.frombuffer(splitter.packed, np.uint8)
    if len(tree) > MAX_TREE:
        arrays[_TREE], tree = np.frombuffer(tree.encode(), np.uint8), ""
    metadata = {"rlframe_format": str(FORMAT), "kind": kind, "state": tree, "sha256": _digest(tree, arrays)}
    with atomic(path) as partial:
        save_file(arrays, partial, metadata)
        partial.chmod(path.parent.stat().st_mode & 0o666)  # safetensors makes its files private.


def load(path: Path, kind: str) -> State:
    """The large arrays of a checkpoint are private maps of the file, so loading a buffer needs no room for a second.

    All else is read into memory, and holds on to no file.
    """
    try:
        with path.open("rb") as file:  # Only once: a running run may replace the file at any moment.
            header = _header(path, file)
            metadata = header.pop("__metadata__", None) or {}
            check_format(path, metadata.get("rlframe_format"))
            if metadata["kind"] != kind:
                raise Damaged(f"{path} is a {metadata['kind']} file, not a {kind} file")
            arrays = _tensors(file, header, mapped=kind == "checkpoint" and MAPS_CHECKPOINTS)
        if _digest(metadata["state"], arrays) != metadata["sha256"]:
            raise Damaged(f"{path} is damaged: its checksum does not match")
        tree = json.loads(metadata["state"] or arrays[_TREE].tobytes())
        return upgraded(_join(tree, arrays), int(metadata["rlframe_format"]))
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    except (LookupError, ValueError, TypeError, AttributeError, RecursionError, zipfile.BadZipFile) as error:
        raise Damaged(f"{path} is damaged: {error}") from error


def check_format(path: Path, version: object) -> None:
    if not str(version).isdecimal() or int(str(version)) < 1:
        raise Damaged(f"{path} is damaged, or was not written by rlframe")
    if int(str(version)) > FORMAT:
        raise InputError(f"{path} has format {version}, but this rlframe reads up to {FORMAT}; upgrade rlframe")


class _Splitter:
    """Turns state into a JSON tree, and gathers the arrays that the tree refers to."""

    def __init__(self) -> None:
        self.tensors: dict[str, Array] = {}
        self.packed = bytearray()

    def split(self, value: Any, name: str) -> Any:
        if type(value) in _JSON_VALUES:
            return value
        if isinstance(value, np.ndarray | np.generic):
            return {"$array" if isinstance(value, np.ndarray) else "$scalar": self._place(np.asarray(value), name)}
        if isinstance(value, dict):
            prefix = f"{name}." if name else ""
            return {_escape(key): self.split(item, prefix + _escape(key)) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.split(item, f"{name}.{index}") for index, item in enumerate(value)]
        return value

    def _place(self, array: Array, name: str) -> str | State:
        """The name of its tensor, or else how to build it."""
        if array.dtype in _TENSOR_DTYPES and (len(self.tensors) < MAX_TENSORS or array.nbytes >= SMALL_BYTES):
            while name in self.tensors:  # {"a.b": x} and {"a": {"b": y}}
                name += "_"
            self.tensors[name] = np.asarray(array, order="C")
            return name
        if array.dtype.hasobject:  # Python objects, or text of any length.
            items = self.split(array.ravel().tolist(), name)
            return {"dtype": array.dtype.char, "shape": array.shape, "items": items}
        start = len(self.packed)
        self.packed += array.tobytes()
        return {"dtype": dtype_to_descr(array.dtype), "shape": array.shape, "bytes": [start, len(self.packed)]}


def _escape(key: str) -> str:
    return f"${key}" if key.startswith("$") else key


def _join(value: Any, arrays: dict[str, Array]) -> Any:
    if isinstance(value, list):
        return [_join(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    if "$array" in value:
        return _array(value["$array"], arrays)
    if "$scalar" in value:
        return _array(value["$scalar"], arrays)[()]
    return {key.removeprefix("$"): _join(item, arrays) for key, item in value.items()}


def _array(place: str | State, arrays: dict[str, Array]) -> Array:
    if isinstance(place, str):
        return arrays[place]
    dtype = descr_to_dtype(place["dtype"])
    if "items" in place:
        return np.fromiter(_join(place["items"], arrays), object).astype(dtype).reshape(place["shape"])
    start, stop = place["bytes"]
    content = arrays[_PACKED][start:stop] if stop > start else b""
    return np.frombuffer(content, dtype).reshape(place["shape"]).copy()  # NumPy refuses to read objects from bytes.


def _header(path: Path, file: BinaryIO) -> State:
    start = file.read(8)
    if start.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(file) as archive:
            from_sb3 = "_stable_baselines3_version" in archive.namelist()
        what = "a Stable-Baselines3 model" if from_sb3 else "a zip archive, as torch.save and numpy.savez write them"
        raise InputError(f"{path} is {what}; rlframe opens only its own runs and their .safetensors files")
    if not 0 < (length := int.from_bytes(start, "little")) <= MAX_HEADER:
        raise Damaged(f"{path} is damaged, or was not written by rlframe")
    return dict(json.loads(file.read(length)))


def _tensors(file: BinaryIO, header: State, *, mapped: bool) -> dict[str, Array]:
    """safetensors' own reader for NumPy cannot map a tensor."""
    first = file.tell()
    size = file.seek(0, os.SEEK_END) - first
    if size != sum(end - begin for begin, end in (entry["data_offsets"] for entry in header.values())):
        raise ValueError("it is not as long as its header says")
    arrays, whole = {}, np.asarray(np.memmap(file, mode="c")) if mapped else None
    for name, entry in header.items():
        begin, end = entry["data_offsets"]
        if not 0 <= begin <= end <= size:
            raise ValueError(f"{name} lies outside the file")
        if whole is not None and end - begin >= SMALL_BYTES:
            content = whole[first + begin : first + end]
        else:
            file.seek(first + begin)
            content = np.fromfile(file, np.uint8, end - begin)
        arrays[name] = content.view(_DTYPES[entry["dtype"]]).reshape(entry["shape"])
    return arrays


def _digest(tree: str, arrays: dict[str, Array]) -> str:
    digest = hashlib.sha256(tree.encode())
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
