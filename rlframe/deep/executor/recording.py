"""The list of torch operations that one call performs."""

import inspect
import random
from collections.abc import Callable
from functools import cache, cached_property
from itertools import repeat
from typing import Any

import numpy as np
import torch
from torch import Tag, Tensor, nn
from torch.overrides import TorchFunctionMode

from rlframe.deep.executor.snapshot import is_users
from rlframe.deep.torch_internals import ASSERT, DispatchMode, is_zero_tensor, schema

_ATOMS = {int, float, bool, str, type(None), torch.dtype, torch.device, torch.layout, torch.memory_format}
"""They are passed over without a call, since a long recording walks through millions of them."""


def tensors(tree: Any) -> list[Tensor]:
    if isinstance(tree, Tensor):
        return [tree]
    found: list[Tensor] = []
    for item in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, (tuple, list)) else ():
        if (kind := type(item)) not in _ATOMS:
            found += [item] if kind is Tensor else tensors(item)
    return found


def map_tensors(change: Callable[[Tensor], Any], tree: Any) -> Any:
    """The same tree, with each tensor changed."""
    if isinstance(tree, Tensor):
        return change(tree)
    if isinstance(tree, dict):
        return {key: map_tensors(change, item) for key, item in tree.items()} if tree else {}
    if not isinstance(tree, (tuple, list)):
        return tree
    items = [x if type(x) in _ATOMS else change(x) if type(x) is Tensor else map_tensors(change, x) for x in tree]
    return items if isinstance(tree, list) else tuple(items)


_LEAVES_TORCH = {"numpy", "tolist", "__array__", "__dlpack__", "backward", "set_", "apply_", "map_", "map2_"}
_READS_UNSEEN = {
    "_pack_padded_sequence",
    "_pad_packed_sequence",
    "linalg_matrix_rank",
    "_nested_tensor_from_mask_left_aligned",
}
_MAKES_FROM_DATA = {"tensor", "as_tensor", "asarray", "new_tensor", "new"}
_RESIZES = {"resize_", "resize_as_", "set_"}
_IGNORES_VALUES = {"ones_like", "zeros_like", "full_like", "empty_like", "rand_like", "randn_like"}


def storage(tensor: Tensor) -> int:
    """Identifies a tensor's memory. A recording keeps its tensors alive, so no address is used twice."""
    return tensor.untyped_storage().data_ptr()


def layout(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.dtype, tensor.shape, tensor.stride(), tensor.storage_offset()


def moved(tensor: Tensor, memory: torch.UntypedStorage, start: int = 0) -> Tensor:
    """The same view of other memory, in which the tensor's own begins at byte ``start``."""
    offset = start // tensor.itemsize + tensor.storage_offset()
    return tensor.new_empty(0).set_(memory, offset, tensor.shape, tensor.stride())


def whole(tensor: Tensor) -> Tensor:
    """All the memory that it is a view of, as a vector."""
    return torch.empty(0, dtype=tensor.dtype, device=tensor.device).set_(tensor.untyped_storage())


@cache
def _traits(function: Any) -> tuple[str, bool, list[tuple[int, str]]]:
    """Its name, whether it is random, and the positions and names of the arguments that it writes to."""
    name = str(function.overloadpacket.__name__)
    # The schemas of batch normalisation do not admit to updating the running statistics.
    unlisted = ("running_mean", "running_var") if "backward" not in name else ()
    written = [
        (position, declared.name)
        for position, declared in enumerate(schema(function).arguments)
        if declared.name in unlisted or (declared.alias_info and declared.alias_info.is_write)
    ]
    return name, Tag.nondeterministic_seeded in function.tags, written


class Operation:
    """A call of an overload of ``torch.ops.aten``. Every pass asks the same of it, so that is worked out once."""

    def __init__(
        self,
        function: Any,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        result: Any = None,
        arranged: Tensor | None = None,
    ) -> None:
        self.function, self.args, self.kwargs, self.result = function, args, kwargs, result
        self.arranged = arranged
        """A copy of the last argument in the layout that a rule needs. torch would round differently with it."""
        self.name, self.random, written = _traits(function)
        self.inputs = tensors((*args, *kwargs.values(), arranged))
        self.changes = tensors([args[at] if at < len(args) else kwargs.get(name) for at, name in written])
        """The inputs that it writes to."""

    @cached_property
    def storages(self) -> list[int]:
        """Of its inputs."""
        return [storage(tensor) for tensor in self.inputs]

    @cached_property
    def reads(self) -> set[int]:
        """The storages whose values matter."""
        return set() if self.name in _IGNORES_VALUES or self.name.startswith("new_") else set(self.storages)

    @cached_property
    def creates(self) -> dict[int, Tensor]:
        """The results that are no views of its inputs, by their storages."""
        return {key: tensor for tensor in tensors(self.result) if (key := storage(tensor)) not in self.storages}

    def map(self, change: Callable[[Tensor], Tensor]) -> "Operation":
        return Operation(self.function, *map_tensors(change, (self.args, self.kwargs, self.result, self.arranged)))


def lifetimes(operations: list[Operation], result: Any) -> tuple[set[int], dict[int, int]]:
    """The storages that the operations create, and for every storage the index of the last one that needs it."""
    temporary = {key for operation in operations for key in operation.creates}
    last_use = {
        key: index for index, operation in enumerate(operations) for key in (*operation.storages, *operation.creates)
    }
    return temporary, last_use | dict.fromkeys(map(storage, tensors(result)), len(operations))


class Recording(DispatchMode):
    def __init__(self, generator: torch.Generator = torch.default_generator) -> None:
        super().__init__()
        self.operations: list[Operation] = []
        self.obstacle: str | None = None
        """Why repeating the operations would not be the same as calling the function again."""
        self.trace: list[tuple[Any, str]] = []
        """Each operation and then the result, in a form that two calls can be compared by, and the user's line."""
        self.outside: dict[int, Tensor] = {}
        """The tensors that it used and did not make, such as parameters."""
        self.changed: dict[int, tuple[Tensor, Tensor]] = {}
        """The whole memory of those that it wrote to, and what that held before."""
        self.literals: dict[int, tuple[Tensor, str]] = {}
        """The tensors that it made from Python data, and the user's lines."""
        self.inside = ""
        """The torch function that is running."""
        self._generator = generator
        self._made: dict[int, Any] = {}
        self._views: dict[int, Tensor] = {}
        self._validity: Tensor | None = None

    def call(self, function: Callable[[], Any]) -> Any:
        streams, self._stream = _other_streams(), self._generator.get_state()
        with _Exits(self), self:
            result = function()
        if _other_streams() != streams:
            self.refuse("it draws from NumPy's or Python's global generator")
        if not torch.equal(self._generator.get_state(), self._stream):
            self.refuse("it sets the state of torch's generator")
        if not self.obstacle:
            self.trace.append((("the result", repr(map_tensors(self._identity, result))), ""))
        return result

    def refuse(self, reason: str) -> None:
        self.obstacle = self.obstacle or reason + _users_line()

    def dispatch(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        operation = None if self.obstacle else self._begin(given := Operation(function, args, kwargs))
        result = function(*args, **kwargs)
        if operation:
            self._finish(operation, given.inputs, result)
        return result

    def _begin(self, given: Operation) -> Operation | None:
        """The operation to record, if there is one."""
        inputs = given.inputs
        if given.function.namespace == "profiler":  # It only names a span, as torch's optimisers do around a step.
            return None
        if given.name == "_local_scalar_dense" and self.inside == "one_hot":
            return None  # It only checks the indices, which its scatter does again.
        if given.name == "_local_scalar_dense" and inputs[0] is self._validity and inputs[0].is_cpu:
            message = f"a torch distribution got an invalid argument or value{_users_line()}; executor=eager says which"
            given = Operation(ASSERT, (inputs[0], message), {})
        if reason := self._unrepeatable(given):
            self.refuse(reason)
            return None
        if given.name == "lift_fresh":  # torch.tensor(...), which is a constant.
            self._made.setdefault(storage(inputs[0]), len(self.literals))
            self.literals[storage(inputs[0])] = inputs[0], _users_line()
        for tensor, key in zip(inputs, given.storages, strict=True):
            if key not in self._made and id(tensor) not in self._views:
                self.outside[id(tensor)] = tensor
        # Detached aliases keep the shape and strides that the tensors have now.
        operation = given.map(Tensor.detach)
        for tensor in operation.changes:
            if storage(tensor) not in self._made and storage(tensor) not in self.changed:
                self.changed[storage(tensor)] = (memory := whole(tensor)), memory.clone()
        return operation

    def _unrepeatable(self, operation: Operation) -> str | None:
        name, function, inputs = operation.name, operation.function, operation.inputs
        if function.namespace != "aten":
            return f"{function.namespace}::{name} is not an operation that the executor knows"
        if not all(map(is_plain, inputs)):
            return f"{name} takes a tensor that is not plain, such as a sparse, complex or shared one"
        if _is_data_dependent(operation):
            return "Python sees a tensor's values" + ("" if name == "_local_scalar_dense" else f" through {name}")
        if name in _RESIZES:
            return f"{name} resizes a tensor"
        if any(map(isinstance, (*operation.args, *operation.kwargs.values()), repeat(torch.Generator))):
            return f"{name} draws from a generator of its own"
        if operation.random and not torch.equal(self._generator.get_state(), self._stream):
            return "it sets the state of torch's generator, as torch.utils.checkpoint does"
        uploaded_or_computed = name == "lift_fresh" and (inputs[0].is_cuda or self.inside == "grad")
        if uploaded_or_computed or any(storage(tensor) in self.literals for tensor in operation.changes):
            return "it makes a tensor from Python data; use one such as torch.zeros_like"
        return None

    def _finish(self, operation: Operation, inputs: list[Tensor], result: Any) -> None:
        results = tensors(result)
        if not all(map(is_plain, results)):
            return self.refuse(f"{operation.name} makes a tensor that is not plain, such as a sparse or complex one")
        if operation.random:
            self._stream = self._generator.get_state()
        if operation.name == "_is_all_true":  # How torch.distributions validates.
            self._validity = result
        operation.result = map_tensors(Tensor.detach, result) if results else None
        created = operation.creates
        for position, key in enumerate(created):
            self._made.setdefault(key, (len(self.operations), position))
        if len(created) < len(results):
            self._views.update((id(tensor), tensor) for tensor in results if storage(tensor) not in self._made)
        writes = operation.changes and Tag.inplace_view not in operation.function.tags
        if writes and [tensor.shape for tensor in inputs] != [tensor.shape for tensor in operation.inputs]:
            self.refuse(f"{operation.name} resizes a tensor")
        if created or writes or not schema(operation.function).returns:  # Anything else is a view: no work.
            self.operations.append(operation)
            arguments = map_tensors(self._identity, (operation.args, operation.kwargs))
            self.trace.append(((str(operation.function), repr(arguments)), _users_line()))
        return None

    def _identity(self, tensor: Tensor) -> tuple[Any, ...]:
        """What was made in the call goes by the operation that made it, and anything else by its address."""
        key = storage(tensor)
        return key in self._made, self._made.get(key, key), *layout(tensor)


class _Exits(TorchFunctionMode):
    """Notices values and gradients that leave torch's operations, where no dispatch mode can see them."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording

    def __torch_function__(self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name in _LEAVES_TORCH:
            self.recording.refuse(f"it uses Tensor.{name}")
        if name == "__set__" and (field := getattr(func.__self__, "__name__", "data")) != "requires_grad":
            self.recording.refuse(f"it sets Tensor.{field}")
        if name in _READS_UNSEEN or (name == "tensor_split" and len(tensors((args, kwargs))) > 1):
            self.recording.refuse(f"{name} reads a tensor's values outside torch's operations")
        if name in _MAKES_FROM_DATA and tensors([x for x in (*args, *kwargs.values()) if not isinstance(x, Tensor)]):
            self.recording.refuse(f"{name} reads the values of a list of tensors; use torch.stack")
        if name == "one_hot" and (args[1] if len(args) > 1 else kwargs.get("num_classes", -1)) == -1:
            self.recording.refuse("one_hot without num_classes takes its shape from the values")
        self.recording.inside = name
        if name == "lstm":  # oneDNN's has an opaque workspace.
            with torch.backends.mkldnn.flags(False, None, None, None):
                return func(*args, **kwargs)
        return func(*args, **kwargs)


def is_plain(tensor: Tensor) -> bool:
    if type(tensor) not in (Tensor, nn.Parameter) or tensor.layout != torch.strided or is_zero_tensor(tensor):
        return False
    special = tensor.is_complex() or tensor.is_neg() or tensor.is_quantized or tensor.is_nested or tensor.is_meta
    return not (special or (tensor.is_cpu and tensor.is_shared()))


def _is_data_dependent(operation: Operation) -> bool:
    if operation.name == "index":
        return any(index.dtype in (torch.bool, torch.uint8) for index in tensors(operation.args[1]))
    tags = operation.function.tags
    return Tag.data_dependent_output in tags or Tag.dynamic_output_shape in tags


def _other_streams() -> tuple[Any, ...]:
    return random.getstate(), [np.asarray(part).tobytes() for part in np.random.get_state()]  # noqa: NPY002


def _users_line() -> str:
    """The innermost line of the recorded function that is outside torch and rlframe's core."""
    frame = inspect.currentframe()
    while frame and frame.f_code is not Recording.call.__code__:
        if is_users(frame.f_globals.get("__name__", "")):
            return f" ({frame.f_code.co_filename}:{frame.f_lineno})"
        frame = frame.f_back
    return ""
