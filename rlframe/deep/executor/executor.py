"""Decides, for each function and shape of input, between replaying and running eagerly."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor

from rlframe.deep import torch_internals
from rlframe.deep.executor.products import mkl_is_slow
from rlframe.deep.executor.randomness import GeneratorScope
from rlframe.deep.executor.recording import Operation, map_tensors
from rlframe.deep.executor.replay import Replay, Trial, as_tensor, reader
from rlframe.deep.executor.snapshot import Reads, Snapshot
from rlframe.errors import RunError
from rlframe.interfaces.records import Array
from rlframe.interfaces.state import State
from rlframe.wiring.component import Component, unpromised

AUDIT_INTERVAL = 4093
"""Audits come at calls 1, 2, 4, ... until they are this far apart. A prime falls on every phase of a shorter cycle."""
MAX_RECORDINGS = 8
"""Of one function. Further shapes run eagerly, so memory does not grow with the run."""
SHORT_LIFE = 64
"""A recording that serves fewer calls has cost more than it saved."""
MAX_CPU_ELEMENTS = 2**24
"""With a larger temporary, overhead no longer matters and a recording would only take memory."""
MAX_CPU_CONVOLUTION = 2**18
"""A convolution cannot write into given memory, and to copy a larger result costs more than a replay saves.

Not so where MKL is slow, since only a replay hands the products to another library."""

_LARGE = "its tensors are large"

Signature = tuple[Any, ...]
log = logging.getLogger("rlframe")


@dataclass
class Finding:
    """What became of one function, for one shape of input, under ``examining``."""

    owner: str
    function: str
    calls: int = 0
    """Until it turned eager, if it did."""
    reason: str = ""
    """Why it runs eagerly; empty while it replays."""
    mismatch: bool = False
    """Whether the reason is that a replay could have differed from the eager call."""


_findings: ContextVar[list[Finding] | None] = ContextVar("findings", default=None)


@contextmanager
def examining() -> Iterator[list[Finding]]:
    """Executors that are made in the block need no promise, audit every call, and report here in place of the log."""
    findings: list[Finding] = []
    token = _findings.set(findings)
    try:
        yield findings
    finally:
        _findings.reset(token)


class Executor:
    """Its choices follow from the functions and their inputs, never from a timing, and are part of its state.

    It replays if every plugin with torch code in ``owner.spec`` is ``replayable``. For an owner without
    a spec, the argument of that name makes the promise.
    """

    def __init__(
        self, owner: object, device: torch.device, seed: int, *, eager: bool = False, replayable: bool = False
    ) -> None:
        self.owner, self.device, self.eager, self.replayable = owner, device, eager, replayable
        self.generator = torch.Generator(device).manual_seed(seed)
        self.choices: dict[str, dict[str, str]] = {}
        """For each function and signature, "replay", or the reason for running eagerly."""
        self.findings = _findings.get()
        self._functions: list[_Compiled] = []
        self.loans, self.snapshot = 0, partial(Snapshot, owner, Executor)

    def compile(self, name: str, function: Callable[..., Any], *, eager: bool = False) -> Callable[..., Any]:
        """Turn a function of tensors into a fast function of NumPy arrays.

        Positional arguments are arrays or None; floats arrive as float32. Keyword arguments are
        Python values that may steer branches: each combination is recorded apart. The function
        returns a tensor or a dict of tensors, which come back as arrays, or floats for scalars.
        ``eager`` is for a function whose shapes seldom repeat, which is not worth recording.
        """
        self._functions.append(_Compiled(self, name, function, eager))
        return self._functions[-1]

    @contextmanager
    def lent(self) -> Iterator[None]:
        """Around outside code that has the owner. Calls in the block run eagerly, and the first after it is audited.

        The calls so far are audited on entry, so that a later difference is known to be that code's doing.
        """
        executors = dict.fromkeys([self, *(held for _, held in self.snapshot().found if isinstance(held, Executor))])
        for executor in executors:
            for function in executor._functions:
                function.audit_calls_so_far()
        for executor in executors:
            executor._suspect()
            executor.loans += 1
        try:
            yield
        finally:
            for executor in executors:
                executor.loans -= 1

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
        self._suspect()

    def _suspect(self) -> None:
        for function in self._functions:
            for replay in function.replays.values():
                replay.suspect, replay.next_audit = replay.suspect or "outside", 0

    @cached_property
    def may_replay(self) -> bool:
        if self.eager:
            return False
        if torch_internals.MISSING:
            reason = f"torch {torch.__version__} lacks {', '.join(torch_internals.MISSING)}"
        elif self.replayable or self.findings is not None or not (names := _unpromised(self.owner)):
            return True
        else:
            reason = f"to replay it, add `replayable = True` to {' and '.join(names)}; `rlframe check` tests that"
        self.warn(type(self.owner).__name__, reason)
        return False

    def warn(self, what: str, reason: str) -> None:
        """A saved policy is silent, since its run has said the same."""
        if self.findings is None and getattr(getattr(self.owner, "context", None), "learning", True):
            log.warning("%s runs eagerly, which is right but slower: %s", what, reason)


class _Compiled:
    def __init__(self, executor: Executor, name: str, function: Callable[..., Any], eager: bool) -> None:
        self.executor, self.name, self.__wrapped__, self.eager = executor, name, function, eager
        self.replays: dict[Signature, Replay] = {}
        self._findings: dict[Signature, Finding] = {}

    def __getstate__(self) -> dict[str, Any]:
        """A copy records anew, since a replay holds the addresses of the original's tensors."""
        return vars(self) | {"replays": {}}

    def __call__(self, *arrays: Array | None, **flags: Any) -> Any:
        signature: Signature = ()
        for array in arrays:  # Every step of a run comes through here, and a comprehension would be one more call.
            signature += (None if array is None else (array.shape, array.dtype),)
        if flags:
            signature += (*flags.items(),)
        if replay := self.replays.get(signature):
            replay.calls += 1
            for position, place in replay.places:
                place[...] = arrays[position]
            if replay.reads.values and not replay.suspect and (reason := replay.reads.changed()):
                self._turn_eager(signature, reason)
            elif replay.calls < replay.next_audit and not replay.is_stale():
                replay.repeat()
                return replay.read()
        executor = self.executor
        with torch.inference_mode(False):  # The caller's mode must not get into tensors that outlive the call.
            inputs = replay.inputs if replay else [x if x is None else as_tensor(x, executor.device) for x in arrays]
            call = partial(self._detached, inputs, flags)
            if not (self.eager or executor.loans) and executor.may_replay:
                choices = executor.choices.setdefault(self.name, {})
                if choices.get(str(signature), "replay" if len(choices) < MAX_RECORDINGS else None) == "replay":
                    return self._audit(signature, replay, call, inputs)
            with GeneratorScope(executor.generator):
                return reader(call())()

    def _detached(self, inputs: list[Tensor | None], flags: dict[str, Any]) -> Any:
        """An input or result that kept its autograd graph would tie the next call to this one."""
        return map_tensors(Tensor.detach, self.__wrapped__(*map_tensors(Tensor.detach, inputs), **flags))

    def _audit(
        self, signature: Signature, replay: Replay | None, call: Callable[[], Any], inputs: list[Tensor | None]
    ) -> Any:
        """Make the call both ways. The replay's outcome is kept, so it does not matter which calls are audited."""
        executor = self.executor
        finding = self._findings.setdefault(signature, Finding(type(executor.owner).__name__, self.name))
        finding.calls += 1
        if executor.findings is not None and finding.calls == 1:
            executor.findings.append(finding)
        if replay and replay.is_stale():
            replay.suspect = replay.suspect or "outside"
        # To record a second call shows early what changes in Python, which only a third party's code needs.
        known = replay and not replay.reads.third_party and executor.findings is None
        if replay and not replay.suspect and (replay.calls > replay.audited + 1 or known):
            self._stop_if(replay.recheck(executor.snapshot), replay)
        else:  # Every replay so far was audited, or outside code has just had the owner: nothing is wrong yet.
            trial = Trial(call, executor.generator, executor.snapshot(), reads := Reads())
            try:
                replay = self.replays[signature] = _replay_of(trial, reads, inputs, replay)
            except _Eager as error:
                self._turn_eager(signature, str(error), mismatch=isinstance(error, _Mismatch))
                return trial.keep()
            executor.choices[self.name][str(signature)], replay.reads = "replay", reads
            replay.suspect = "itself" if trial.changed else None
        replay.audited = replay.calls
        every_call = replay.suspect or executor.findings is not None
        replay.next_audit = replay.calls + (1 if every_call else min(replay.calls, AUDIT_INTERVAL))
        return replay.read()

    @torch.inference_mode(False)
    def audit_calls_so_far(self) -> None:
        """Make the last call again, both ways, and take it back."""
        for signature, replay in list(self.replays.items()):
            if not replay.suspect and (reason := replay.reads.changed()):
                self._turn_eager(signature, reason)
            elif not replay.suspect and replay.calls > replay.audited and not replay.is_stale():
                try:
                    trial = Trial(replay.call, replay.generator, self.executor.snapshot())
                except Exception as error:  # It may have been halfway through an update, which must not be saved.
                    raise RunError(f"an eager call of {self.name} fails after its replays: {error!r}") from error
                mismatch = replay.fault(trial)
                trial.audit.restore()
                self._stop_if(mismatch, replay)

    def _turn_eager(self, signature: Signature, reason: str, *, mismatch: bool = True) -> None:
        finding, choices = self._findings[signature], self.executor.choices.setdefault(self.name, {})
        finding.reason, finding.mismatch = reason, mismatch
        if reason not in (_LARGE, *choices.values()):
            self.executor.warn(f"{finding.owner}.{self.name}", reason)
        choices[str(signature)] = reason
        self.replays.pop(signature, None)

    def _stop_if(self, mismatch: str | None, replay: Replay) -> None:
        if mismatch:
            raise RunError(
                f"{type(self.executor.owner).__name__}.{self.name} is marked replayable, but its replay differs from "
                f"an eager call at call {replay.calls:,}: {mismatch}. The calls after call {replay.audited:,} may be "
                "wrong, and no checkpoint holds them. Keep what changes in a tensor or a flag, or remove "
                "`replayable = True`, or set executor=eager"
            )


class _Eager(Exception):
    """Why a function is to run eagerly."""


class _Mismatch(_Eager):
    """A replay could have differed from the eager call."""


def _replay_of(trial: Trial, reads: Reads, inputs: list[Tensor | None], replay: Replay | None) -> Replay:
    """The given replay if it still fits, else a new one. It has been run in place of the trial."""
    if reason := trial.recording.obstacle or _not_worth(trial.recording.operations, trial.generator.device):
        raise _Eager(reason)
    # A first call may change Python state, as by filling a cache. The next then counts as the first.
    # Not on a GPU, where capturing would run the Python once more.
    if trial.changed and (trial.generator.device.type != "cpu" or (replay and replay.suspect != "outside")):
        raise _Mismatch(f"it changes {trial.changed}")
    short_lives, difference = 0, replay and trial.differs_from(replay)
    if replay and not replay.suspect and (fault := replay.reads.changed(reads) or difference):
        raise _Mismatch(fault)
    if replay and difference:
        if (short_lives := replay.short_lives + 1 if replay.calls < SHORT_LIFE else 0) >= MAX_RECORDINGS:
            raise _Eager(f"what it uses keeps changing: {difference}")
        replay = None
    try:
        replay = replay or Replay(inputs, trial, short_lives)
        mismatch = replay.verify(trial)
    except Exception as error:  # Eager torch has just made the same call without one.
        raise _Eager(f"the executor cannot repeat it ({type(error).__name__}: {error!s:.200})") from error
    if mismatch:
        raise _Mismatch(mismatch)
    return replay


def _unpromised(owner: object) -> list[str]:
    """The classes that have yet to make the promise."""
    spec, package = getattr(owner, "spec", None), type(owner).__module__.partition(".")[0]
    # A spec speaks for its own package's code, and not for another's subclass that was handed it.
    if not isinstance(spec, Component) or (
        spec.replayable and all(cls.__module__.partition(".")[0] != package for cls in type(spec).__mro__)
    ):
        return [f"a spec of its own, held as {type(owner).__name__}.spec"]
    return list(dict.fromkeys(f"the spec {type(plugin).__name__}" for plugin in unpromised(spec)))


def _not_worth(operations: list[Operation], device: torch.device) -> str | None:
    for operation in operations:
        limit = MAX_CPU_CONVOLUTION if operation.name == "convolution" and not mkl_is_slow() else MAX_CPU_ELEMENTS
        for tensor in operation.creates.values():
            if device.type == "cuda" and tensor.is_cpu and tensor.numel() > 0:
                return "it makes tensors on the CPU"
            if device.type != "cuda" and tensor.numel() > limit:
                return _LARGE
    return None
