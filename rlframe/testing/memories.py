"""Checks of a memory: its step, then its ``unroll`` against that step, and then the memory in built-in agents."""

import importlib.util
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import gymnasium

from rlframe.deep.part_specs import MemorySpec
from rlframe.errors import InputError, RunError
from rlframe.interfaces.agent import AgentSpec
from rlframe.interfaces.state import Unsavable
from rlframe.onnx.export import export
from rlframe.run.api import evaluate
from rlframe.run.lookup import env_spec
from rlframe.testing import repeatability, updates
from rlframe.testing.networks import require_registered, seeded_torch, stir
from rlframe.testing.trial import Watcher, host, trained
from rlframe.testing.verdict import Case, CheckFailed, NotApplicable, require, where_possible
from rlframe.testing.walk import STEPS, walk

T, B, INPUTS = 6, 3, 5
CUT = 3
"""The step at which a sequence is restarted, or from which it is changed."""
DELAY, RECALL_STEPS = 2, 4096


def cases(spec: MemorySpec) -> Iterator[Case]:
    before: tuple[str, ...] = ()
    of_step = outputs, keeps_its_arguments, keeps_nothing_else, rows_apart, remembers
    for probe in *of_step, looks_back_only, starts_from_state, states_in_step, restarts, gradient:
        yield Case(probe.__name__, partial(_probed, probe), *before)
        before = (probe.__name__,)
    yield Case("first_ratio", partial(_hosted, updates.first_ratio, "ppo"), *before)
    yield Case("resume", partial(_hosted, repeatability.resumes, "dqn"), *before)
    yield Case("fast_equals_eager", partial(_hosted, updates.fast_equals_eager, "dqn"), *before)
    yield Case("recall", partial(_hosted, recalls, "ppo"), *before)
    yield Case("export", partial(_hosted, exports, "dqn"), *before)


def _probed(probe: Callable[[Any, Any], None], spec: MemorySpec, seed: int) -> None:
    """The probe gets the memory, and inputs [T,B,INPUTS]."""
    import torch

    from rlframe.deep import Memory

    with seeded_torch(seed):
        memory = spec.build(INPUTS)
        require(isinstance(memory, Memory), f"build gave a {type(memory).__name__}", "subclass rlframe.deep.Memory")
        probe(stir(memory), torch.randn(T, B, INPUTS))


def _hosted(check: Callable[[AgentSpec, int], str | None], agent: str, spec: MemorySpec, seed: int) -> str | None:
    small = spec if "size" in spec.model_fields_set else where_possible(spec, size=16)
    short = {"sequence_length": 4} | ({"burn_in": 2} if agent == "dqn" else {})
    try:
        return check(host(agent, memory=small.to_config(), **short), seed)
    except Unsavable:
        raise
    except InputError as error:
        raise NotApplicable(f"{agent} and this memory refuse each other: {error}") from error


def _steps(memory: Any, x: Any, state: Any = None) -> tuple[Any, Any]:
    """The outputs and states [T,B,...], one step at a time, as in acting."""
    import torch

    state, results = x.new_zeros(x.shape[1], memory.state_size) if state is None else state, []
    for inputs in x:
        output, state = memory(inputs, state)
        results.append((output, state))
    return torch.stack([output for output, _ in results]), torch.stack([state for _, state in results])


def _unrolled(memory: Any, x: Any, state: Any = None, stored: Any = None) -> tuple[Any, Any]:
    """The same by ``unroll``. With a ``stored`` state [B,...], the first row restarts from its own at step ``CUT``."""
    restart, given = x.new_zeros(x.shape[:2]).bool(), x.new_zeros(*x.shape[:2], memory.state_size)
    if stored is not None:
        restart[CUT, 0], given[CUT] = True, stored
    result: tuple[Any, Any] = memory.unroll(x, given[0] if state is None else state, restart, given)
    return result


def _later_state(memory: Any, x: Any) -> Any:
    """One that the memory can be in, and that is not the first."""
    return _steps(memory, x.flip(0) + 1)[1][-1].detach()


def _close(one: Any, other: Any) -> bool:
    return one.shape == other.shape and bool((one - other).abs().max() <= 1e-4 * (1 + one.abs().max()))


def outputs(memory: Any, x: Any) -> None:
    import torch

    for rows in B, 1:
        state = x.new_zeros(rows, memory.state_size)
        for name, leading in ("step", [rows]), ("unroll", [T, rows]):
            result = memory(x[0, :rows], state) if name == "step" else _unrolled(memory, x[:, :rows])
            wanted = [[*leading, memory.size], [*leading, memory.state_size]]
            pair = isinstance(result, tuple) and all(isinstance(each, torch.Tensor) for each in result)
            found = [list(each.shape) for each in result] if pair else f"a {type(result).__name__} of other things"
            require(
                found == wanted,
                f"{name} gave {found}, not two tensors of the shapes {wanted}",
                "it returns the output and the next state, as wide as size and state_size; "
                "a state of several parts is joined with torch.cat",
            )
            require(
                all(each.dtype == torch.float32 and each.isfinite().all() for each in result),
                f"from a state of 0, {name} gave numbers that are not finite float32",
                "every episode starts from a state of 0: look for a division by it, or a softmax over nothing",
            )


def keeps_its_arguments(memory: Any, x: Any) -> None:
    import torch

    given = [x[0].clone(), _later_state(memory, x).clone()]
    copies = [each.clone() for each in given]
    with torch.no_grad():
        memory(*given)
    require(
        all(map(torch.equal, given, copies)),
        "step changed the input or the state that it was given",
        "an in-place operation such as `state += x`; then merely valuing the next observation advances the state",
    )


def keeps_nothing_else(memory: Any, x: Any) -> None:
    for run in _steps, _unrolled:
        first, _, again = run(memory, x), run(memory, x + 1), run(memory, x)
        require(
            all(map(_close, first, again)),
            "the same inputs from the same state gave other results after another sequence",
            "it keeps something on the module, which leaks from one sequence into the next; put it in the state",
        )


def rows_apart(memory: Any, x: Any) -> None:
    others = x + 1
    others[:, 1] = x[:, 1]
    for run in _steps, _unrolled:
        own, among_others, alone = run(memory, x), run(memory, others), run(memory, x[:, 1:2])
        rows = zip(own, among_others, alone, strict=True)
        require(
            all(_close(a[:, 1], b[:, 1]) and _close(a[:, 1], c[:, 0]) for a, b, c in rows),
            "what one env's row gives depends on the other rows",
            "a reshape mixes layers or time with envs, where a transpose was needed; or a mean takes in the batch",
        )


def remembers(memory: Any, x: Any) -> None:
    other = x.clone()
    other[CUT] += 1
    (outputs, states), (other_outputs, other_states) = _steps(memory, x), _steps(memory, other)
    require(
        not _close(states[CUT], other_states[CUT]),
        "the state that a step returns does not depend on that step's input",
        "it returns the state from before the step, so the stored state is one step late",
    )
    require(
        not _close(outputs[CUT + 1 :], other_outputs[CUT + 1 :]),
        "no output depends on an earlier input",
        "step does not read its state",
    )


def looks_back_only(memory: Any, x: Any) -> None:
    padded = x.clone()
    padded[CUT:] = 0
    (outputs, states), (padded_outputs, padded_states) = _unrolled(memory, x), _unrolled(memory, padded)
    require(
        _close(outputs[:CUT], padded_outputs[:CUT]),
        "in unroll, an output depends on later steps, which may be padding",
        "a mean or a normalisation takes in the time axis, or attention has no causal mask",
    )
    require(
        _close(states[:CUT], padded_states[:CUT]),
        "in unroll, the state after a step depends on later steps",
        "it gives the last state, taken after the padding, for every step; return each step's own",
    )


def starts_from_state(memory: Any, x: Any) -> None:
    cause = "it computes another function than step does, so learning would not see what acting saw"
    require(_close(_unrolled(memory, x)[0], _steps(memory, x)[0]), "unroll's outputs are not those of step", cause)
    state = _later_state(memory, x)
    require(
        _close(_unrolled(memory, x, state)[0], _steps(memory, x, state)[0]),
        "from the middle of an episode, unroll's outputs are not those of step",
        "it starts every sequence from 0, and not from the state that it is given",
    )


def states_in_step(memory: Any, x: Any) -> None:
    unrolled, stepped = _unrolled(memory, x)[1], _steps(memory, x)[1]
    late = _close(unrolled[1:], stepped[:-1])
    require(
        _close(unrolled, stepped),
        "unroll's states are not those of step",
        "they are one step late: return the state after each input" if late else "they are laid out in another way",
    )


def restarts(memory: Any, x: Any) -> None:
    later, unbroken = _later_state(memory, x), _steps(memory, x)
    for stored, seen, cause in (
        (0 * later, "an episode's start", "it ignores `restart`, so the state is not reset between episodes"),
        (later, "a restart from a stored state", "it restarts from 0; a restart takes the state in `stored`"),
    ):
        got, wanted = _unrolled(memory, x, stored=stored), _steps(memory, x[CUT:], stored)
        late = _close(got[0][CUT + 1 :, 0], _steps(memory, x[CUT + 1 :])[0][:, 0]) and not stored.any()
        require(
            all(_close(a[CUT:, 0], b[:, 0]) for a, b in zip(got, wanted, strict=True)),
            f"after {seen}, unroll does not give what step gives",
            "it restarts after the step, and not before it" if late else cause,
        )
        require(
            all(_close(a[:, 1:], b[:, 1:]) for a, b in zip(got, unbroken, strict=True)),
            "a restart in one sequence changed the others",
            "it restarts every row when any does",
        )


def gradient(memory: Any, x: Any) -> None:
    import torch

    x.requires_grad_()
    outputs = _unrolled(memory, x)[0]
    reached = torch.autograd.grad(outputs[1].square().sum(), x)[0] if outputs.requires_grad else 0 * x
    require(
        reached[0].any(),
        "no gradient flows from an output to the step before",
        "the state is detached, so it cannot learn what to remember",
    )
    require_registered(memory, _unrolled(memory, x.detach())[0])


def recalls(spec: AgentSpec, seed: int) -> None:
    env = partial(gymnasium.make, env_spec("rlframe/Recall-v0").id, delay=DELAY)
    with trained(spec, env, seed, RECALL_STEPS, Watcher()) as run:
        share = evaluate(run, env=env, episodes=50).mean_return
    require(
        share >= 0.9,
        f"in ppo, after {RECALL_STEPS:,} steps, it recalls a cue across {DELAY} steps {share:.0%} of the time",
        "what it holds fades or saturates at once; look at the initial weights, and at the size of the state",
    )


def exports(spec: AgentSpec, seed: int) -> None:
    if not importlib.util.find_spec("onnxruntime"):
        raise NotApplicable("it needs the extra onnx")
    with trained(spec, walk(spec), seed, STEPS, Watcher()) as run:
        try:
            export(run)
        except RunError as error:
            raise CheckFailed(str(error), "step branches on a tensor's values, or on the size of the batch") from error
