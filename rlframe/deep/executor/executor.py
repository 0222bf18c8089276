"""Decides, for each function and shape of input, between replaying and running eagerly."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from rlframe.deep.executor.cuda_graph import CudaGraph
from rlframe.deep.executor.guards import Guards
from rlframe.deep.executor.products import mkl_is_slow
from rlframe.deep.executor.randomness import Drawing
from rlframe.deep.executor.recording import Operation, Recording, tensors
from rlframe.deep.executor.tape import Tape
from rlframe.interfaces.records import Array
from rlframe.interfaces.state import State

MAX_RECORDINGS = 8
"""Of one function. Further shapes run eagerly, so memory does not grow with the run."""
MAX_CPU_ELEMENTS = 2**24
"""With a larger temporary, overhead no longer matters and a recording would only take memory."""
MAX_CPU_CONVOLUTION = 2**18
"""A convolution cannot write into given memory, and to copy a larger result costs more than a replay saves.

Not so where MKL is slow, since only a replay hands the products to another library."""

log = logging.getLogger("rlframe")


class Executor:
    """Its choices follow from the functions and their inputs, never from a timing, and are part of its state."""

    def __init__(self, owner: object, device: torch.device, seed: int, *, eager: bool = False) -> None:
        self.owner, self.device, self.eager = owner, device, eager
        self.generator = torch.Generator(device).manual_seed(seed)
        self.choices: dict[str, dict[str, str]] = {}
        """For each function and signature, "replay", or the reason for running eagerly."""

    def compile(self, name: str, function: Callable[..., Any], *, eager: bool = False) -> Callable[..., Any]:
        """Turn a function of tensors into a fast function of NumPy arrays.

        Positional arguments are arrays or None; floats arrive as float32. Keyword arguments are
        Python values that may steer branches: each combination is recorded apart. The function
        returns a tensor or a dict of tensors, which come back as arrays, or floats for scalars.
        ``eager`` is for a function whose shapes seldom repeat, which is not worth recording.
        """
        return _Compiled(self, name, function, eager)

    def state_dict(self) -> State:
        return {
            "generator": self.generator.get_state().numpy(),
            "device": self.device.type,
            "choices": self.choices,
        }

    def load_state_dict(self, state: State) -> None:
        if state["device"] == self.device.type:  # Another kind of device has another kind of generator.
            self.generator.set_state(torch.tensor(state["generator"]))
            self.choices = {name: dict(chosen) for name, chosen in state["choices"].items()}


class _Replay:
    def __init__(self, inputs: list[Tensor | None], run: Tape | CudaGraph, guards: Guards) -> None:
        self.run, self.guards = run, guards
        on_cpu = isinstance(run, Tape)
        self.fillers = [
            (position, partial(tensor.numpy().__setitem__, ...) if on_cpu else partial(_upload, tensor))
            for position, tensor in enumerate(inputs)
            if tensor is not None
        ]
        self.read = _reader(run.result)

    def __call__(self, arrays: tuple[Array | None, ...]) -> Any:
        for position, fill in self.fillers:
            fill(arrays[position])
        self.run()
        return self.read()


class _Compiled:
    def __init__(self, executor: Executor, name: str, function: Callable[..., Any], eager: bool) -> None:
        self.executor, self.name, self.__wrapped__, self.eager = executor, name, function, eager
        self.replays: dict[tuple[Any, ...], _Replay] = {}

    def __call__(self, *arrays: Array | None, **flags: Any) -> Any:
        signature = (
            *[None if array is None else (array.shape, array.dtype) for array in arrays],
            *flags.items(),
        )
        if replay := self.replays.get(signature):
            if not (name := replay.guards.changed()):
                return replay(arrays)
            self._choose_eager(signature, f"it reads {name}, which changed")
        executor = self.executor
        inputs = [None if array is None else _tensor(array, executor.device) for array in arrays]
        call = partial(self._detached, inputs, flags)
        if not (executor.eager or self.eager):
            choices = executor.choices.setdefault(self.name, {})
            if choices.get(str(signature), "replay" if len(choices) < MAX_RECORDINGS else None) == "replay":
                return self._record(signature, call, inputs, arrays)
        with Drawing(executor.generator):
            return _reader(call())()

    def _detached(self, inputs: list[Tensor | None], flags: dict[str, Any]) -> Any:
        """A result that kept its autograd graph would tie the next call to this one's CUDA stream."""
        return tree_map_only(Tensor, Tensor.detach, self.__wrapped__(*inputs, **flags))

    def _record(
        self,
        signature: tuple[Any, ...],
        call: Callable[[], Any],
        inputs: list[Tensor | None],
        arrays: tuple[Array | None, ...],
    ) -> Any:
        executor, recording, guards = self.executor, Recording(), Guards()
        stream = executor.generator.get_state()
        with Drawing(executor.generator), guards.watching(executor.owner):
            result = recording.call(call)
        if obstacle := recording.obstacle or guards.obstacle:
            self._choose_eager(signature, obstacle)
            return _reader(result)()
        created = [tensor for operation in recording.operations for tensor in operation.creates()]
        on_gpu = executor.device.type == "cuda"
        if on_gpu and any(tensor.is_cpu and tensor.numel() > 0 for tensor in created):
            self._choose_eager(signature, "it makes tensors on the CPU")
            return _reader(result)()
        if not on_gpu and any(map(_is_large, recording.operations)):
            executor.choices[self.name][str(signature)] = "its tensors are large"
            return _reader(result)()
        # The first call is replayed like any other. Kernels differ in rounding, and a resumed run
        # records at another step than an unbroken one.
        recording.undo()
        executor.generator.set_state(stream)
        run = CudaGraph(call, executor.generator) if on_gpu else Tape(recording.operations, result, executor.generator)
        executor.choices[self.name][str(signature)] = "replay"
        self.replays[signature] = _Replay(inputs, run, guards)
        return self.replays[signature](arrays)

    def _choose_eager(self, signature: tuple[Any, ...], reason: str) -> None:
        choices = self.executor.choices[self.name]
        if reason not in choices.values():
            owner = type(self.executor.owner).__name__
            log.warning("%s.%s runs eagerly, which is right but slower: %s", owner, self.name, reason)
        choices[str(signature)] = reason
        self.replays.pop(signature, None)


def _is_large(operation: Operation) -> bool:
    limit = MAX_CPU_CONVOLUTION if operation.name == "convolution" and not mkl_is_slow() else MAX_CPU_ELEMENTS
    return any(tensor.numel() > limit for tensor in operation.creates())


def _tensor(array: Array, device: torch.device) -> Tensor:
    like = torch.from_numpy(np.empty(0, np.float32 if array.dtype.kind == "f" else array.dtype))
    tensor = like.new_empty(array.shape)  # torch's own memory is aligned for SIMD.
    tensor.numpy()[...] = array
    return tensor.to(device)


def _upload(tensor: Tensor, array: Array) -> None:
    tensor.copy_(torch.from_numpy(np.ascontiguousarray(array)).view(tensor.shape), non_blocking=True)


def _reader(result: Tensor | dict[str, Tensor] | None) -> Callable[[], Any]:
    """A function that copies the current values of a result out of its tensors."""
    if isinstance(result, Tensor):
        if not result.is_cpu:
            return result.item if result.ndim == 0 else lambda: result.cpu().numpy()
        return result.numpy().item if result.ndim == 0 else result.numpy().copy
    readers = {
        name: _reader(value) if tensors(value) else partial(float, value) for name, value in (result or {}).items()
    }
    return lambda: {name: read() for name, read in readers.items()}
