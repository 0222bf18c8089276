"""The list of torch operations that one call performs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tag, Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

_LEAVES_TORCH = {
    "numpy",
    "tolist",
    "item",
    "__array__",
    "__dlpack__",
    "__bool__",
    "__float__",
    "__int__",
    "__index__",
}
_IGNORES_VALUES = {"ones_like", "zeros_like", "full_like", "empty_like", "rand_like", "randn_like"}


def storage(tensor: Tensor) -> int:
    """Identifies a tensor's memory. A recording keeps its tensors alive, so no address is used twice."""
    return tensor.untyped_storage().data_ptr()


def tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def layout(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.dtype, tensor.shape, tensor.stride(), tensor.storage_offset()


def moved(tensor: Tensor, memory: torch.UntypedStorage, start: int = 0) -> Tensor:
    """The same view of other memory, in which the tensor's own begins at byte ``start``."""
    offset = start // tensor.itemsize + tensor.storage_offset()
    return tensor.new_empty(0).set_(memory, offset, tensor.shape, tensor.stride())


@dataclass
class Operation:
    function: Any
    """An overload of ``torch.ops.aten``."""
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any = None

    @property
    def name(self) -> str:
        return str(self.function.overloadpacket.__name__)

    @property
    def random(self) -> bool:
        return Tag.nondeterministic_seeded in self.function.tags

    def given(self) -> Iterator[tuple[Any, Any]]:
        """Each argument that was passed, with its declaration."""
        for position, declared in enumerate(self.function._schema.arguments):
            if position < len(self.args):
                yield declared, self.args[position]
            elif declared.name in self.kwargs:
                yield declared, self.kwargs[declared.name]

    def inputs(self) -> list[Tensor]:
        return tensors((self.args, self.kwargs))

    def reads(self) -> set[int]:
        """The storages whose values matter."""
        ignores = self.name in _IGNORES_VALUES or self.name.startswith("new_")
        return set() if ignores else set(map(storage, self.inputs()))

    def changes(self) -> list[Tensor]:
        """The inputs that it writes to."""
        if "batch_norm" in self.name and "backward" not in self.name:
            return tensors(self.args[3:5])  # Its schema does not admit to updating the running statistics.
        return tensors(
            [value for declared, value in self.given() if declared.alias_info and declared.alias_info.is_write]
        )

    def creates(self) -> list[Tensor]:
        known = set(map(storage, self.inputs()))
        return [tensor for tensor in tensors(self.result) if storage(tensor) not in known]

    def map(self, change: Callable[[Tensor], Tensor]) -> "Operation":
        return Operation(self.function, *tree_map_only(Tensor, change, (self.args, self.kwargs, self.result)))


def lifetimes(operations: list[Operation], result: Any) -> tuple[set[int], dict[int, int]]:
    """The storages that the operations create, and for every storage the index of the last one that needs it."""
    temporary = {storage(tensor) for operation in operations for tensor in operation.creates()}
    last_use = {
        storage(tensor): index
        for index, operation in enumerate(operations)
        for tensor in operation.inputs() + operation.creates()
    }
    return temporary, last_use | dict.fromkeys(map(storage, tensors(result)), len(operations))


class Recording(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.operations: list[Operation] = []
        self.obstacle: str | None = None
        """Why repeating the operations would not be the same as calling the function again."""
        self._created: set[int] = set()
        self._literals: dict[int, Tensor] = {}
        self._before: dict[int, tuple[torch.UntypedStorage, torch.UntypedStorage]] = {}

    def call(self, function: Callable[[], Any]) -> Any:
        with _Exits(self), self:
            return function()

    def undo(self) -> None:
        """Put back every tensor that the call changed."""
        for memory, content in self._before.values():
            memory.copy_(content)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # True would import torch's compiler, which takes seconds.

    def __torch_dispatch__(self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        # Detached aliases keep the shape and strides that the tensors have now.
        operation = Operation(func, *tree_map_only(Tensor, Tensor.detach, (args, kwargs or {})))
        if self._is_data_dependent(operation):
            self.obstacle = f"Python sees a tensor's values through {operation.name}"
        if operation.name == "lift_fresh":  # torch.tensor(...): a constant, unless it is changed or must be uploaded.
            self._literals[storage(args[0])] = args[0]
        if self._literals.keys() & set(map(storage, operation.changes())) or (
            operation.name == "lift_fresh" and args[0].is_cuda
        ):
            self.obstacle = "it makes a tensor from Python data; use one such as torch.zeros_like"
        if self.obstacle:
            return func(*args, **(kwargs or {}))
        for tensor in operation.changes():
            if storage(tensor) not in self._created and storage(tensor) not in self._before:
                self._before[storage(tensor)] = tensor.untyped_storage(), tensor.untyped_storage().clone()
        result = func(*args, **(kwargs or {}))
        operation.result = tree_map_only(Tensor, Tensor.detach, result)
        if any(tensor.layout != torch.strided for tensor in tensors(result)):
            self.obstacle = f"{operation.name} makes a sparse tensor"
            return result
        created = operation.creates()
        self._created.update(map(storage, created))
        if created or (operation.changes() and Tag.inplace_view not in func.tags):
            self.operations.append(operation)  # Anything else is a view, which needs no work.
        return result

    @staticmethod
    def _is_data_dependent(operation: Operation) -> bool:
        if operation.name == "index":
            return any(index.dtype == torch.bool for index in tensors(operation.args[1]))
        return bool({Tag.data_dependent_output, Tag.dynamic_output_shape} & set(operation.function.tags))


class _Exits(TorchFunctionMode):
    """Notices values and gradients that leave torch's operations, where no dispatch mode can see them."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording

    def __torch_function__(self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name in _LEAVES_TORCH or name in ("backward", "set_", "__set__"):
            self.recording.obstacle = f"it uses Tensor.{name}" if name != "__set__" else "it rebinds a tensor's field"
        return func(*args, **(kwargs or {}))
