"""These need a GPU, and are skipped without one. test_executor.py uses a GPU too, where there is one."""

import pytest
import torch
from safetensors.numpy import load_file

import rlframe
from rlframe.wiring import registry
from runs import Crash, CrashAfter, assert_same_run, python

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

SPECS = {entry.name: entry.load() for entry in registry.entries("agent") if entry.distribution == "rlframe"}
DEEP = [name for name, spec in SPECS.items() if issubclass(spec, rlframe.DeepSpec) and spec.reproducible]
SMALL = {"rollout_steps": 32, "epochs": 2, "warmup_steps": 100, "batch_size": 16, "lr": {"start": 1e-3, "end": 0}}


def config(name):
    spec = SPECS[name]
    agent = {key: value for key, value in SMALL.items() if key in spec.model_fields} | {"name": name}
    if "rollout_steps" in agent and spec.model_fields["rollout_steps"].default == 1:
        del agent["rollout_steps"]
    env = {"id": "Pendulum-v1" if "bounded" in spec.actions else "CartPole-v1", "max_episode_steps": 16}
    cadence = {"steps": 200, "checkpoint_every": 70, "log_every": 25, "eval": {"episodes": 1}}
    return {"env": env, "agent": agent | {"network": {"name": "mlp", "hidden": [16]}}, "device": "cuda"} | cadence


@pytest.mark.parametrize("name", DEEP)
def test_cuda_graphs_equal_eager_and_resume_exactly(name, caplog):
    fast, eager = (rlframe.train(config(name), [f"executor={way}"]) for way in ("auto", "eager"))
    torch.testing.assert_close(
        *(load_file(run.path / "policy.safetensors") for run in (fast, eager)), atol=1e-4, rtol=1e-3
    )
    with pytest.raises(Crash):
        rlframe.train(config(name), ["out=crashed"], hooks=[CrashAfter(170)])
    assert_same_run(rlframe.resume("crashed"), fast)
    assert not caplog.messages


def test_a_run_from_a_gpu_opens_without_one():
    runs = [str(rlframe.train(config(name)).path) for name in DEEP]
    script = (
        "import os; os.environ['CUDA_VISIBLE_DEVICES'] = ''; import rlframe\n"
        f"for run in {runs}: rlframe.evaluate(run); rlframe.resume(run, ['device=cpu'], steps=300)"
    )
    result = python("-c", script)
    assert result.returncode == 0, result.stderr
