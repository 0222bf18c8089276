"""Runs that released versions wrote must open for ever. Never regenerate them."""

import json
import shutil
from copy import deepcopy
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import rlframe
from rlframe.run import store
from rlframe.run.folder import RunFolder
from rlframe.run.lookup import env_spec
from rlframe.testing.verdict import leaves
from runs import rows

STORED = Path(__file__).parents[1] / "fixtures" / "97b7bec"
EXPECTED = json.loads((STORED / "expected.json").read_text())
"""By run, what that version's policy did at the first observation of the seeds 0 to 23, and what it scored."""
ACTS_ALIKE = [name for name in EXPECTED if name != "masked-pair"]
"""That version ignored the masks of a MultiDiscrete space, so its score there came from forbidden actions."""


def first_actions(folder):
    policy, config = rlframe.load_policy(folder), RunFolder(folder).read_config()["env"]
    env = gym.make(env_spec(config["id"]), **config["kwargs"])
    starts = [env.reset(seed=seed) for seed in range(24)]
    return np.array([policy(obs, info["action_mask"] if "Taxi" in config["id"] else None) for obs, info in starts])


@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_policy_acts_as_it_did(name):
    assert first_actions(STORED / name) == pytest.approx(np.array(EXPECTED[name]["actions"]), abs=1e-4)


@pytest.mark.parametrize("name", ACTS_ALIKE)
def test_a_stored_policy_scores_as_it_did(name):
    assert rlframe.evaluate(STORED / name).returns == pytest.approx(EXPECTED[name]["returns"], abs=1e-3)


@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_run_opens_whole_and_goes_on(name, caplog):
    folder = shutil.copytree(STORED / name, "run")
    before = rows(folder)
    assert rlframe.resume(folder).steps == 100
    assert first_actions(folder) == pytest.approx(np.array(EXPECTED[name]["actions"]), abs=1e-4)
    assert rlframe.resume(folder, steps=200).steps == 200
    assert rows(folder)[: len(before)] == before
    assert "could not be restored" not in caplog.text
    assert "damaged" not in caplog.text


RENAMED = STORED.with_name("97b7bec-state")
"""Runs whose checkpoints hold attributes that have since been renamed or rearranged."""


def stored_and_restored(folder, monkeypatch):
    """The agent's state as the file has it, and the agent that a resume makes of it."""
    with monkeypatch.context() as patch:
        patch.setattr(store, "upgraded", lambda state, version: state)
        stored = deepcopy(RunFolder(folder).read_checkpoint()["agent"])
    agents = []

    class Look:
        @rlframe.hookimpl
        def rlframe_run_start(self, training):
            agents.append(training.agent)

    rlframe.resume(folder, hooks=[Look()])
    return stored, agents[0]


def numbers(state):
    arrays = [np.ravel(x) for _, x in leaves(state) if np.asarray(x).dtype.kind == "f"]
    return set(np.concatenate(arrays).tolist()) if arrays else set()


@pytest.mark.parametrize(
    "source", [*RENAMED.iterdir(), STORED / "planning", STORED / "on-policy"], ids=lambda x: x.name
)
def test_renamed_state_is_restored_whole(source, monkeypatch, caplog):
    folder = shutil.copytree(source, "run")
    stored, agent = stored_and_restored(folder, monkeypatch)
    for dropped in {"planning": ["shares"], "search": ["value"]}.get(source.name, []):  # Scratch of the last act.
        del stored[dropped]
    stored.get("base", stored).get("exploration", {}).pop("decay", None)  # A setting.
    assert numbers(stored) - {0.0} <= numbers(agent.state_dict())
    assert not {"unit", "_notes", "shares", "value"} & vars(agent).keys()
    assert rlframe.resume(folder, steps=200).steps >= 200
    assert "could not be restored" not in caplog.text
    assert np.isfinite(rlframe.evaluate(folder, 1).mean_return)


def test_running_episodes_keep_their_steps_in_order(monkeypatch):
    stored, agent = stored_and_restored(shutil.copytree(RENAMED / "whole-episodes", "run"), monkeypatch)
    episodes = stored["buffer"]["running"]
    assert agent.scheduled_at == agent.steps - len(agent.buffer) - agent.buffer.running.lengths.sum()
    assert sum(map(bool, episodes)) > 1
    for env, episode in enumerate(episodes):
        assert agent.buffer.running.pop(env)["obs"].tolist() == (episode["obs"].tolist() if episode else [])
