import gymnasium
import numpy as np
import pytest
from matplotlib.image import imread

import rlframe
from planning import built
from rlframe_plugins.world_models.checking import LATENT
from rlframe_plugins.world_models.picture import draw, frames
from rlframe_plugins.world_models.world_model import control
from runs import Crash, CrashAfter, assert_same_run

MODEL = {"name": "latent", **LATENT, "warmup_steps": 40, "train_every": 120, "gradient_steps": 4}
SMALL = {"name": "world_model", "model": MODEL, "population": 4, "episodes": 1, "generations": 2, "horizon": 3}
RECALL = {"id": "rlframe/Recall-v0", "kwargs": {"delay": 2}, "num_envs": 8}
REMEMBERING = MODEL | {"warmup_steps": 400, "train_every": None, "gradient_steps": 600, "sequence_length": 8}
REMEMBERING |= {"memory": {"name": "lstm", "size": 16}, "lr": 0.01}


def test_each_controller_acts_in_its_own_rows():
    weights = np.array([[[1, -1], [0, 0.5]], [[-1, 1], [0, 0]]])  # One feature, and then the bias.
    features = np.array([[1.0], [0.2], [1], [-1]])
    assert control(weights, features, False, None).tolist() == [0, 1, 1, 0]
    assert control(weights, features, False, np.array([[False, True]] * 4)).tolist() == [1, 1, 1, 1]
    np.testing.assert_allclose(control(weights, features, True, None)[1:3], np.tanh([[0.2, 0.3], [-1, 1]]), rtol=1e-6)


@pytest.mark.parametrize(
    ("agent", "steps"),
    [
        ({"name": "world_model", "population": 16, "episodes": 8, "generations": 20, "horizon": 3}, 400),
        ({"name": "world_model", "population": 12, "episodes": 8, "search_in": "env"}, 7000),
        ({"name": "mpc", "horizon": 1, "candidates": 12, "method": "shooting"}, 400),
    ],
    ids=["dream", "env", "mpc"],
)
def test_it_recalls_a_cue_that_only_the_models_memory_holds(agent, steps):
    config = {"env": RECALL, "agent": agent | {"model": REMEMBERING}, "steps": steps}
    run = rlframe.train(config | {"eval": {"every": steps, "episodes": 30}}, progress=False)
    assert run.evaluation.mean_return == 1


@pytest.mark.parametrize("search_in", ["dream", "env"])
def test_a_resumed_run_is_the_unbroken_one_and_nothing_runs_eagerly(search_in, tmp_path, caplog):
    env = {"id": "Pendulum-v1", "num_envs": 2, "max_episode_steps": 7}
    config = {"env": env, "agent": SMALL | {"search_in": search_in}, "steps": 200, "log_every": 20}
    config |= {"checkpoint_every": 110, "eval": {"every": 100, "episodes": 1}}
    whole = rlframe.train(config | {"out": str(tmp_path / "whole")}, progress=False)
    with pytest.raises(Crash):
        rlframe.train(config | {"out": str(tmp_path / "broken")}, hooks=[CrashAfter(140)], progress=False)
    assert_same_run(whole, rlframe.resume(tmp_path / "broken", progress=False))
    assert rlframe.evaluate(whole) == whole.evaluation
    assert not caplog.records


def test_a_search_in_the_env_that_never_finishes_a_generation_fails():
    config = {"env": "Pendulum-v1", "agent": SMALL | {"search_in": "env"}, "steps": 60, "executor": "eager"}
    with pytest.raises(rlframe.RunError, match="no generation finished"):
        rlframe.train(config | {"eval": {"episodes": 0}}, progress=False)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"model": "exact"}, "should be a learned model"), ({"model": MODEL | {"size": 3000}}, "CMA-ES takes at most")],
)
def test_what_it_cannot_search_is_refused(options, message):
    with pytest.raises(rlframe.InputError, match=message):
        built(SMALL | options, "CartPole-v1")


def test_the_dream_in_a_picture_leaves_the_reconstruction_after_the_frames_that_it_is_shown():
    config = {"env": "rlframe/Dodge-v0", "agent": SMALL, "steps": 40, "executor": "eager", "eval": {"episodes": 0}}
    policy, env = rlframe.load_policy(rlframe.train(config, progress=False).path), gymnasium.make("rlframe/Dodge-v0")
    rows = frames(policy, env, shown=2, dreamed=3, seed=0)
    assert {row.shape for row in rows.values()} == {(5, 12, 12)}
    assert (rows["real"][0] == env.reset(seed=0)[0]).all()
    assert (rows["dreamed"] == rows["reconstructed"]).all((1, 2)).tolist() == [True, True, False, False, False]
    draw(policy, env, "dream.png", shown=2, dreamed=1)
    assert imread("dream.png").std() > 0
    with pytest.raises(rlframe.InputError, match="at least 1"):
        draw(policy, env, "dream.png", shown=0)
