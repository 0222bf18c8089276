"""OmegaConf's objects as configs. CI runs this on the lowest OmegaConf too, where Hydra is installed."""

import json
from pathlib import Path

import pytest
from omegaconf import OmegaConf

from rlframe import InputError, RunConfig
from rlframe.wiring.config import load_config
from runs import python

RL = {"env": "FrozenLake-v1", "agent": {"name": "q_learning"}}
APP = """
import hydra
import rlframe

@hydra.main(config_path=".", config_name="app", version_base="1.3")
def main(cfg):
    print(rlframe.train(cfg.rl, progress=False).steps)

main()
"""


def load(parent, *overrides, **rl):
    return load_config(RunConfig, OmegaConf.create(parent | {"rl": RL | rl}).rl, overrides)


def test_a_node_resolves_against_its_parent():
    parent = {"seed": 7, "alias": "${sizes}", "sizes": {"steps": 50}}
    config = load(parent, "log_every=${steps}", seed="${seed}", steps="${alias.steps}", checkpoint_every="${..seed}")
    assert (config.seed, config.steps, config.checkpoint_every, config.log_every) == (7, 50, 7, 50)


def test_a_node_inside_a_mapping_or_an_override_does_too():
    whole = OmegaConf.create({"gamma": 0.5, "agent": {"name": "sarsa", "gamma": "${gamma}"}})
    assert load_config(RunConfig, RL | {"agent": whole.agent}).agent.gamma == 0.5
    assert load_config(RunConfig, RL, {"agent": whole.agent}).agent.gamma == 0.5


def test_the_references_of_a_whole_config_follow_the_overrides():
    assert load_config(RunConfig, OmegaConf.create(RL | {"steps": 5, "seed": "${steps}"}), ["steps=9"]).seed == 9


def test_the_callers_resolvers_work_and_nothing_is_expanded_twice(monkeypatch):
    monkeypatch.setenv("FOLDER", "here")
    env = {"id": "FrozenLake-v1", "kwargs": {"note": r"\${steps}"}}
    config = load({"folder": "${oc.env:FOLDER}"}, out="${folder}", steps="${oc.select:budget,12}", env=env)
    assert (config.out, config.steps, config.env.kwargs) == ("here", 12, {"note": "${steps}"})


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("${oc.env:SECRET}", "no secret"),
        ("${key}", "no secret"),
        ("${oc.select:key}", "no secret"),
        ("${a9}", "1 MB"),
        ("${nowhere}", "nowhere"),
        ("???", "Missing mandatory value"),
    ],
)
def test_the_rules_of_a_config_hold_through_the_parent(monkeypatch, value, message):
    monkeypatch.setenv("SECRET", "hunter2")
    parent = {"key": "${oc.env:SECRET}", "a0": "x" * 9} | {f"a{n + 1}": f"${{a{n}}}" * 9 for n in range(9)}
    with pytest.raises(InputError, match=message):
        load(parent, env={"id": "FrozenLake-v1", "kwargs": {"note": value}})


def test_a_hydra_app_trains():
    pytest.importorskip("hydra")
    rl = RL | {"steps": "${budget}", "out": "${hydra:runtime.output_dir}/run"}
    Path("app.yaml").write_text(json.dumps({"budget": 10, "rl": rl}))
    Path("app.py").write_text(APP)
    result = python("app.py", "budget=200", "hydra.run.dir=chosen")
    assert result.stdout.split()[-1:] == ["200"], result.stderr
    assert Path("chosen/run/policy.safetensors").exists()
