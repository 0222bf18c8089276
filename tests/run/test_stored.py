"""Runs that released versions wrote must open for ever. Never regenerate them."""

import json
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import rlframe
from rlframe.run.folder import RunFolder
from rlframe.run.lookup import env_spec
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
