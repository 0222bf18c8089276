"""What holds for all four agents in real envs, which the conformance checks do not use."""

import pytest

import rlframe
from runs import SMALL_SAC, Crash, CrashAfter, assert_same_run

ENSEMBLE = {"network": {"hidden": [8]}, "warmup_steps": 20, "train_every": 30, "gradient_steps": 3, "batch_size": 8}
RUNS = {
    "mpc": ("Pendulum-v1", {"horizon": 3, "candidates": 12, "model": ENSEMBLE}),
    "mcts": ("CartPole-v1", {"simulations": 4, "playout_steps": 2}),
    "alphazero": ("CartPole-v1", {"simulations": 4, "rollout_steps": 8, "gradient_steps": 2, "capacity": 48}),
    "mve": ("Pendulum-v1", {"base": SMALL_SAC, "model": ENSEMBLE}),
}


@pytest.mark.parametrize("name", RUNS)
def test_a_resumed_run_is_the_unbroken_one_and_nothing_runs_eagerly(name, tmp_path, caplog):
    env, options = RUNS[name]
    config = {"env": {"id": env, "num_envs": 2}, "agent": {"name": name, **options}, "steps": 120, "log_every": 20}
    config |= {"checkpoint_every": 70, "eval": {"every": 60, "episodes": 1, "max_steps": 5}}
    whole = rlframe.train(config | {"out": str(tmp_path / "whole")}, progress=False)
    with pytest.raises(Crash):
        rlframe.train(config | {"out": str(tmp_path / "broken")}, hooks=[CrashAfter(100)], progress=False)
    assert_same_run(whole, rlframe.resume(tmp_path / "broken", progress=False))
    assert rlframe.evaluate(whole) == whole.evaluation
    assert not caplog.records
