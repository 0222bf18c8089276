"""Writes a policy as an ONNX file, and checks the file against the policy."""

import importlib.util
import os
from pathlib import Path

import numpy as np

from rlframe.errors import InputError, RunError, missing_extra
from rlframe.interfaces.records import action_of
from rlframe.machine import user_path
from rlframe.run.files import atomic
from rlframe.run.policy import PolicyFile, RunPath
from rlframe.tabular import LearnerSpec

CHECKED_OBSERVATIONS, CHECKED_CALLS = 64, 8


def export(run: RunPath, out: RunPath | None = None, *, best: bool = False) -> Path:
    """Write a model from a batch of raw observations to ready actions; by default beside the policy."""
    if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise InputError(missing_extra("onnx"))
    with PolicyFile.opened(run, best=best) as file:
        return _export(file, out)


def _export(file: PolicyFile, out: RunPath | None) -> Path:
    path = file.path.with_suffix(".onnx") if out is None else user_path(out)
    if path.suffix != ".onnx" or not path.parent.is_dir():
        raise InputError(f"{path} should end in .onnx, in a folder that exists")
    if file.spec.acts_with_env:
        raise InputError("this agent searches its env to act, so its policy is no network and cannot be exported")
    if isinstance(file.spec, LearnerSpec) and file.spec.independent:
        raise InputError("this run holds many independent learners, not one policy, so it cannot be exported")

    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Its official builds report to Microsoft otherwise.
    import onnxruntime

    from rlframe.onnx.module import example_inputs, recurrence_of, to_onnx

    agent, context = file.build(num_envs=CHECKED_OBSERVATIONS, env=None, device="cpu", seed=0)
    inputs, obs, mask = example_inputs(agent, context, CHECKED_OBSERVATIONS)
    model = to_onnx(agent, context, inputs)
    session, envs = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"]), np.arange(len(obs))
    carried = {name: inputs.pop(name) for name in ("state", "reward") if name in inputs}
    agent.begin_episodes(envs)
    for call in range(CHECKED_CALLS):  # Each row sees other observations in turn, which shows a memory.
        rows = np.roll(envs, call)
        exported, *state = session.run(None, {name: given[rows] for name, given in inputs.items()} | carried)
        action = action_of(agent.act(obs[rows], explore=False, mask=None if mask is None else mask[rows]))
        expected = context.actions.decode_batch(action)
        agent.after_step(envs, action, reward := np.cos(rows, dtype=np.float32))
        wrong = (~np.isclose(exported, expected, rtol=1e-4, atol=1e-4)).reshape(len(obs), -1).any(axis=1)
        if recurrence := recurrence_of(agent):
            wrong |= ~np.isclose(state[0], recurrence.state, rtol=1e-3, atol=1e-3)[:, :-1].all(axis=1)
            # The agent's state, so that a tie does not count again at every later call.
            carried = {name: x for name, x in (("state", recurrence.state), ("reward", reward)) if name in carried}
        # Where two discrete actions tie, rounding may settle one observation differently.
        if wrong.sum() > (expected.dtype.kind != "f"):
            if call and not recurrence:
                raise InputError("this policy remembers earlier observations; only agent.memory can be exported")
            hint = "; what an agent's own `act` does or remembers is not exported" * bool(recurrence)
            raise RunError(f"onnxruntime disagrees with the policy on {wrong.sum()} of {len(obs)} observations{hint}")
    with atomic(path) as partial:
        partial.write_bytes(model)
    return path
