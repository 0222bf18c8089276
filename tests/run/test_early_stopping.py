import pytest

import rlframe
from runs import Crash, CrashAfter, assert_same_run

CONFIG = {"env": "toy_envs:Walk-v0", "agent": "q_learning", "steps": 60, "checkpoint_every": 4, "eval": {"every": 2}}


@pytest.fixture
def best():
    """The first of the best evaluations in a run without a target."""
    row = max(rlframe.train(CONFIG).metrics, key=lambda row: row["eval_return"])
    assert 4 < row["step"] < 60
    return row


def test_a_run_ends_at_the_first_evaluation_that_meets_its_target(best):
    run = rlframe.train(CONFIG, {"eval.target_return": best["eval_return"]})
    assert (run.steps, run.evaluation.mean_return) == (best["step"], best["eval_return"])
    assert rlframe.resume(run).steps == run.steps
    assert rlframe.resume(run, steps=70).steps == run.steps
    assert rlframe.resume(run, ["eval.target_return=null"]).steps == 70


def test_the_target_survives_a_crash_before_it_and_at_it(best):
    target = {"eval.target_return": best["eval_return"]}
    whole = rlframe.train(CONFIG, target)
    for step in whole.steps - 2, whole.steps:
        with pytest.raises(Crash):
            rlframe.train(CONFIG, target | {"out": f"crashed-{step}"}, hooks=[CrashAfter(step)])
        assert_same_run(rlframe.resume(f"crashed-{step}"), whole)


@pytest.mark.parametrize("key", ["eval.episodes", "eval.every"])
def test_a_target_needs_evaluations(key):
    with pytest.raises(rlframe.InputError, match=r"eval\.target_return: needs evaluations"):
        rlframe.train(CONFIG, {key: 0, "eval.target_return": 1})
