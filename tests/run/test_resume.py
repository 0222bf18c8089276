"""Resuming within one process. test_killing.py does it to real ones."""

import json
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import rlframe
from rlframe.run import store
from rlframe.run.envs import local
from rlframe.run.folder import RunFolder
from runs import SMALL_PPO, SMALL_SAC, Crash, CrashAfter, assert_same_run, rows, tensors
from toy_envs import Counter, Walk

CADENCE = {
    "steps": 300,
    "checkpoint_every": 70,
    "log_every": 25,
    "eval": {"every": 100, "episodes": 2, "max_steps": 20},
}
WALK = {"env": "toy_envs:Walk-v0", "agent": "q_learning"} | CADENCE
MOVING = {"lr": {"start": 1e-2, "end": 1e-4}}


def crashed(config, step=170, **options):
    with pytest.raises(Crash):
        rlframe.train(config, ["out=crashed"], hooks=[CrashAfter(step)], **options)
    return Path("crashed")


@pytest.mark.parametrize(
    ("env", "agent"),
    [
        ({"id": "Taxi-v4", "num_envs": 3}, "q_learning"),
        ({"id": "toy_envs:SavedWalk-v0", "num_envs": 2}, "q_learning"),
        ({"id": "CartPole-v1", "num_envs": 3, "vector": "subprocess"}, SMALL_PPO | MOVING),
        ({"id": "CartPole-v1", "num_envs": 3, "vector": "native"}, SMALL_PPO),
        ({"id": "Hopper-v5", "num_envs": 2}, SMALL_PPO),
        ("HalfCheetah-v5", SMALL_SAC | MOVING | {"normalize_obs": True, "buffer": {"capacity": 100, "n_step": 3}}),
        ("Pendulum-v1", {"name": "td3", "network": {"hidden": [256, 256]}, "warmup_steps": 130, "train_every": 10}),
    ],
    ids=["tabular", "own state", "workers", "native", "mujoco", "off-policy", "wide"],
)
def test_a_run_that_breaks_twice_equals_an_unbroken_one(env, agent, caplog):
    config = {"env": env, "agent": agent} | CADENCE
    folder = crashed(config)
    with pytest.raises(Crash):
        rlframe.resume(folder, hooks=[CrashAfter(240)])
    whole = rlframe.train(config)
    assert_same_run(rlframe.resume(folder), whole)
    assert tensors(folder, "best") == tensors(whole, "best")
    assert not caplog.messages


def test_a_run_that_broke_before_its_first_checkpoint_starts_again():
    assert_same_run(rlframe.resume(crashed(WALK, step=30)), rlframe.train(WALK))


def test_a_finished_run_is_left_as_it_is():
    run = rlframe.train(WALK)
    before = tensors(run), rows(run)
    assert rlframe.resume(run).evaluation == run.evaluation
    assert (tensors(run), rows(run)) == before


def test_an_extended_run_equals_a_longer_one():
    config = {"env": "CartPole-v1", "agent": SMALL_PPO} | CADENCE
    run = rlframe.resume(rlframe.train(config, ["steps=100"]), steps=300)
    assert_same_run(run, rlframe.train(config))
    assert "steps: 300" in (run.path / "config.yaml").read_text()


def test_a_factorys_run_needs_its_factory_again():
    config = {"agent": "q_learning"} | CADENCE
    folder = crashed(config, env=Walk)
    with pytest.raises(rlframe.InputError, match="env=factory"):
        rlframe.resume(folder)
    with pytest.raises(rlframe.InputError, match="observation space Discrete"):
        rlframe.resume(folder, env=lambda: gym.make("FrozenLake-v1"))
    assert_same_run(rlframe.resume(folder, env=Walk), rlframe.train(config, env=Walk))


@pytest.mark.parametrize("attribute", ["np_random", "rng"])
def test_an_env_that_seeds_a_generator_of_its_own_resumes_exactly(attribute):
    class OldStyle(Walk):
        def reset(self, *, seed=None, options=None):
            setattr(self, attribute, np.random.RandomState(seed))
            self.time = 0
            return 0, {}

        def step(self, action):
            self.time += 1
            return getattr(self, attribute).randint(5), float(action), self.time == 9, False, {}

    config = {"agent": "q_learning"} | CADENCE
    assert_same_run(rlframe.resume(crashed(config, env=OldStyle), env=OldStyle), rlframe.train(config, env=OldStyle))


def test_settings_that_shape_learning_cannot_change():
    folder = crashed(WALK)
    with pytest.raises(rlframe.InputError, match=r"agent\.gamma: cannot change"):
        rlframe.resume(folder, ["agent.gamma=0.5"])
    with pytest.raises(rlframe.InputError, match="already at 140"):
        rlframe.resume(folder, steps=50)
    config = folder / "config.yaml"
    config.write_text(config.read_text().replace("gamma: 0.99", "gamma: 0.5"))
    with pytest.raises(rlframe.InputError, match=r"agent\.gamma: was changed"):
        rlframe.resume(folder)


def test_an_env_that_does_not_repeat_starts_a_new_episode_and_says_so(caplog):
    config = WALK | {"env": {"id": "toy_envs:Walk-v0", "kwargs": {"fault": "unrepeatable"}}, "checkpoint_every": 80}
    assert rlframe.resume(crashed(config)).steps == 300
    assert "1 of 1 envs could not be restored (the same seed and actions led to another state)" in caplog.text


def test_an_endless_episode_is_logged_only_up_to_the_cap_and_then_truncated(monkeypatch, caplog):
    class Rollouts(list):
        __hash__ = object.__hash__

        @rlframe.hookimpl
        def rlframe_run_start(self, training):
            self.append(training.agent.buffer.state_dict()["truncated"].tolist())

    monkeypatch.setattr(local, "REPLAY_LIMIT", 50)
    folder, seen = crashed({"agent": SMALL_PPO} | CADENCE, env=lambda: Counter(10**6)), Rollouts()
    rlframe.resume(folder, env=lambda: Counter(10**6), hooks=[seen])
    assert "longer than the 50 steps" in caplog.text
    assert seen == [[False] * (140 % 32 - 1) + [True]]


@pytest.mark.parametrize("damage", ["flip a tensor", "flip the header", "cut", "empty"])
def test_a_damaged_checkpoint_is_reported_and_the_one_before_is_used(damage, caplog):
    folder = crashed(WALK)
    newest = max(folder.glob("checkpoints/*"))
    content = newest.read_bytes()
    newest.write_bytes(
        {
            "flip a tensor": content[:-1] + bytes([content[-1] ^ 1]),
            "flip the header": content.replace(b'episodes\\": 20', b'episodes\\": 21'),
            "cut": content[:-9],
            "empty": b"",
        }[damage]
    )
    assert_same_run(rlframe.resume(folder), rlframe.train(WALK))
    assert f"{newest.name} is damaged" in caplog.text
    assert "from step 70" in caplog.text


def test_with_no_whole_checkpoint_nothing_is_overwritten():
    folder = crashed(WALK)
    for path in folder.glob("checkpoints/*"):
        path.write_bytes(b"")
    before = tensors(folder), rows(folder)
    with pytest.raises(rlframe.InputError, match="no whole checkpoint"):
        rlframe.resume(folder)
    assert (tensors(folder), rows(folder)) == before


def test_a_half_written_row_is_dropped():
    folder = crashed(WALK)
    with (folder / "metrics.csv").open("a") as file:
        file.write("200,2")
    assert_same_run(rlframe.resume(folder), rlframe.train(WALK))


def test_a_later_format_is_refused_not_taken_for_damage(monkeypatch):
    folder = crashed(WALK)
    with monkeypatch.context() as patch:
        patch.setattr(store, "FORMAT", store.FORMAT + 1)
        store.save(max(folder.glob("checkpoints/*")), "checkpoint", {})
    with pytest.raises(rlframe.InputError, match=r"format \d+.*upgrade"):
        rlframe.resume(folder)


@pytest.mark.parametrize("name", ["tabular", "on-policy", "off-policy"])
def test_a_run_of_format_1_opens_whole(name, caplog):
    """These runs were written by the first release. Never regenerate them."""
    fixture = Path(__file__).parents[1] / "fixtures" / "format-1"
    folder = shutil.copytree(fixture / name, "run")
    expected = json.loads((fixture / "actions.json").read_text())[name]
    policy = rlframe.load_policy(folder)
    for obs, action in expected:
        assert policy(obs) == pytest.approx(action, abs=1e-5)
    before = tensors(folder), rows(folder)
    steps = rlframe.resume(folder).steps
    assert (tensors(folder), rows(folder)) == before
    assert rlframe.resume(folder, steps=2 * steps).steps == 2 * steps
    assert rows(folder)[: len(before[1])] == before[1]
    assert tensors(folder) != before[0]
    assert "damaged" not in caplog.text


@pytest.mark.parametrize("ending", ["\n", ""], ids=["newline", "none"])
def test_rows_are_kept_or_their_loss_is_reported(ending, caplog):
    run = rlframe.train(WALK)
    path, before = run.path / "metrics.csv", rows(run)
    path.write_text(path.read_text().rstrip() + ending)
    assert rows(rlframe.resume(run)) == before
    assert not caplog.messages
    path.write_text("\n".join(path.read_text().splitlines()[:7]) + ending)
    assert rows(rlframe.resume(run, steps=325))[:-1] == before[:6]
    assert "has lost 6 of its 12 rows" in caplog.text


@pytest.mark.parametrize("cut_at", ["steps: 300", "00\nseed", "gamma", "env:"])
def test_the_checkpoints_settings_hold_where_the_config_was_cut_off(cut_at, caplog):
    folder = crashed(WALK)
    text = (folder / "config.yaml").read_text()
    (folder / "config.yaml").write_text(text[: text.rindex(cut_at)])
    assert_same_run(rlframe.resume(folder), rlframe.train(WALK))
    assert (folder / "config.yaml").read_text() == text
    assert "the settings of the checkpoint hold" in caplog.text


def test_an_extension_leaves_exploration_finished_and_names_the_rates_that_it_raises(caplog):
    agent = {"name": "dqn", "warmup_steps": 190, "network": {"hidden": [8]}, "lr": {"start": 1e-3, "end": 0}}
    run = rlframe.train({"env": "CartPole-v1", "agent": agent, "steps": 200, "log_every": 10, "eval": {"episodes": 0}})

    class Reads(CrashAfter):
        @rlframe.hookimpl
        def rlframe_run_start(self, training):
            self.epsilon = training.config.agent.epsilon.at(training.step, training.config.steps)

    for steps in 2000, None, 4000:  # Each stops before its first checkpoint.
        with pytest.raises(Crash):
            rlframe.resume(run, steps=steps, hooks=[hook := Reads(210)])
        assert hook.epsilon == 0.05
    assert "moves agent.lr from 0 to 0.0009" in caplog.text
    assert "epsilon" not in caplog.text


def test_a_locked_run_says_how_to_free_it():
    run = rlframe.train(WALK)
    with RunFolder(run).locked(), pytest.raises(rlframe.InputError, match=r"another process.*delete .*\.lock"):
        rlframe.resume(run)
