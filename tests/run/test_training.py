import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
import yaml
from gymnasium.spaces import Box

import rlframe
from rlframe.run.folder import RunFolder
from rlframe.wiring.config import load_config
from runs import SMALL_PPO, SMALL_SAC, assert_same_run, python, rows, tensors
from toy_envs import Spaces

CONFIGS = {
    "tabular": {"env": "FrozenLake-v1", "agent": "q_learning", "steps": 2000},
    "on-policy": {"env": "CartPole-v1", "agent": SMALL_PPO, "steps": 200},
    "off-policy": {"env": {"id": "Pendulum-v1", "max_episode_steps": 20}, "agent": SMALL_SAC, "steps": 100},
}
families = pytest.mark.parametrize("config", CONFIGS.values(), ids=CONFIGS)


@families
def test_the_stored_config_reruns_the_run_and_another_seed_does_not(config):
    run = rlframe.train(config, {"agent.gamma": 0.9})
    assert_same_run(run, rlframe.train(run.path / "config.yaml"))
    assert tensors(rlframe.train(run.path / "config.yaml", ["seed=1"])) != tensors(run)


@families
def test_evaluation_never_changes_training(config):
    assert tensors(rlframe.train(config, ["eval.every=50"])) == tensors(rlframe.train(config, ["eval.episodes=0"]))


@families
def test_a_saved_policy_evaluates_as_it_did_in_its_run(config):
    run = rlframe.train(config)
    assert rlframe.evaluate(run.path) == run.evaluation
    assert len(rlframe.evaluate(run.path / "policy.safetensors", episodes=13).returns) == 13


def test_training_leaves_global_state_alone():
    def globals_():
        return np.random.get_state()[1].tobytes(), torch.get_rng_state().tolist(), torch.get_num_threads(), 5e-324 * 2  # noqa: NPY002

    before = globals_()
    rlframe.train(CONFIGS["off-policy"], ["threads=2"])
    assert globals_() == before


def test_the_folder_holds_every_value_and_the_versions():
    run = rlframe.train(CONFIGS["on-policy"], ["out=mon essai é"])
    stored = yaml.safe_load((run.path / "config.yaml").read_text())
    assert set(stored) == set(rlframe.RunConfig.model_fields) - {"out"}
    assert stored["agent"]["estimator"] == {"name": "gae", "lam": 0.95}
    record = json.loads((run.path / "run.json").read_text())
    assert record["versions"]["gymnasium"] == gym.__version__
    assert {plugin["name"] for plugin in record["plugins"]} == {"adam", "ppo", "gae", "rollout", "auto", "sync"}


def test_the_best_policy_is_kept_beside_the_last():
    run = rlframe.train(CONFIGS["on-policy"], ["steps=600", "eval.every=40", "agent.lr=0.05"])
    returns = [row["eval_return"] for row in run.metrics]
    assert len(set(returns)) > 2
    assert rlframe.evaluate(run, best=True).mean_return == max(returns)


def test_normalisation_travels_with_a_policy_file_that_stands_alone():
    space = Box(990, 1010, (3,))

    class Keep:
        @rlframe.hookimpl
        def rlframe_run_end(self, training):
            self.actions = training.agent.act(probes, explore=False)

    probes, kept = np.float32([[991, 1000, 1009], [1009, 1000, 991]]), Keep()
    run = rlframe.train({"agent": SMALL_PPO, "steps": 100}, env=lambda: Spaces(space, Box(-1, 1)), hooks=[kept])
    (run.path / "policy.safetensors").rename("alone.safetensors")
    script = "import rlframe; p = rlframe.load_policy('alone.safetensors');"
    script += f"print([float(p(o)[0]) for o in {probes.tolist()}])"
    loaded = json.loads(python("-c", script).stdout)
    assert loaded == pytest.approx(kept.actions.ravel(), rel=1e-4)
    assert loaded[0] != loaded[1]


def test_a_policy_refuses_what_is_no_observation():
    policy = rlframe.load_policy(rlframe.train(CONFIGS["on-policy"]))
    for obs in ([1, 2], np.zeros((2, 4)), (np.zeros(4), {}), [0, 0, 0, np.nan]):
        with pytest.raises(rlframe.InputError, match="observation"):
            policy(obs)


def test_hooks_follow_a_run_and_can_end_it():
    class Follow(list):
        __hash__ = object.__hash__

        @rlframe.hookimpl
        def rlframe_evaluation(self, training):
            self.append(("evaluation", training.step))
            if training.step == 200:
                training.finish()

        @rlframe.hookimpl
        def rlframe_checkpoint(self, training, path):
            self.append((path.exists(), training.step))

    events = Follow()
    run = rlframe.train(CONFIGS["tabular"], ["eval.every=100", "checkpoint_every=150"], hooks=[events])
    assert events == [("evaluation", 100), (True, 150), ("evaluation", 200), (True, 200)]
    assert rlframe.resume(run).steps == run.steps == 200


def test_a_run_that_is_ended_between_evaluations_still_ends_with_one():
    class Enough:
        @rlframe.hookimpl
        def rlframe_metrics(self, training):
            training.finish()

    run = rlframe.train(CONFIGS["tabular"], hooks=[Enough()])
    assert [(row["step"], "eval_return" in row) for row in rows(run)] == [(1000, False), (1001, True)]


def test_a_misspelt_hook_is_reported():
    class Typo:
        @rlframe.hookimpl
        def rlframe_metric(self): ...

    with pytest.raises(Exception, match="rlframe_metric"):
        rlframe.train(CONFIGS["tabular"], hooks=[Typo()])
    assert not Path("runs").exists()


def test_cadences_are_not_nested_in_each_other():
    run = rlframe.train(CONFIGS["tabular"], ["steps=100", "log_every=30", "eval.every=45", "env.num_envs=2"])
    logged = [(row["step"], "eval_return" in row) for row in rows(run)]
    assert logged == [(30, False), (46, True), (60, False), (90, True), (100, True)]


def test_a_loaded_policy_may_be_called_from_two_threads():
    config = {"env": "Pendulum-v1", "agent": SMALL_PPO, "steps": 32, "eval": {"episodes": 0}}
    policy, observations = rlframe.load_policy(rlframe.train(config)), np.random.default_rng(0).normal(size=(3000, 3))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(2) as threads:
            together = list(threads.map(policy, observations))
    finally:
        sys.setswitchinterval(interval)
    assert np.array_equal(together, [policy(obs) for obs in observations])


def stored_rollout(run):
    config = RunFolder(run).read_config()
    return config["env"]["num_envs"], config["agent"]["rollout_steps"]


def test_default_rollouts_suit_the_size_of_a_factorys_vector_env():
    def make():
        return gym.make_vec("CartPole-v1", 32, "sync")

    config = {"agent": {"name": "ppo", "epochs": 1}, "steps": 2048, "eval": {"episodes": 0}}
    named = rlframe.train(config | {"env": {"id": "CartPole-v1", "num_envs": 32}}, progress=False)
    run = rlframe.train(config, env=make, progress=False)
    assert stored_rollout(run) == stored_rollout(named) == (32, 64)
    assert rlframe.resume(run, steps=4096, env=make, progress=False).steps in range(4096, 4096 + 32)


@pytest.mark.parametrize(("options", "length"), [({}, 64), ({"rollout_steps": 2048}, 2048)])
def test_an_agent_given_as_an_object_leaves_its_unset_rollout_to_the_run(options, length):
    agent = rlframe.build("agent", {"name": "ppo"} | options)
    env = {"id": "CartPole-v1", "num_envs": 32}
    assert load_config(rlframe.RunConfig, {"env": env, "agent": agent}).agent.rollout_steps == length
    over = load_config(rlframe.RunConfig, {"env": env, "agent": {"name": "ppo", "rollout_steps": 5}}, {"agent": agent})
    assert over.agent.rollout_steps == length
