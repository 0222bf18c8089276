import jsonschema
import pytest
import yaml

import rlframe
from rlframe.wiring import registry
from rlframe.wiring.config import load_config
from rlframe.wiring.presets import presets
from sandbox import cli_json


@pytest.fixture(scope="module")
def editor():
    schema = cli_json("schema")
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


def test_it_accepts_every_preset_and_every_agent_with_all_its_defaults(editor):
    for path in presets().values():
        editor.validate(yaml.safe_load(path.read_text()))
    for entry in registry.entries("agent"):
        editor.validate(load_config(rlframe.RunConfig, {"env": "CartPole-v1", "agent": entry.name}).stored())


@pytest.mark.parametrize(
    ("text", "valid"),
    [
        ("agent: {name: ppo, estimator: {lam: 0.9}}", True),
        ("agent: {name: ppo, estimator: td, lr: {start: 0.1, end: 0}}", True),
        ("agent: {name: ppo, lr: 3e-4, rollout_steps: '${steps}'}", True),
        ("env: {id: CartPole-v1, wrappers: [FlattenObservation]}", True),
        ("agent: pop", False),
        ("agent: {name: ppo, gama: 0.9}", False),
        ("agent: {name: ppo, gamma: 9.9}", False),
        ("agent: {name: ppo, lr: -1}", False),
        ("agent: {name: ppo, lr: {begin: 1}}", False),
        ("agent: {name: ppo, estimator: {lam: 95}}", False),
        ("agent: {name: ppo, estimator: {name: td, lam: 0.9}}", False),
        ("agent: {name: ppo, buffer: replay}", False),
        ("agent: {name: ppo, network: {name: mlp, hidden: [0]}}", False),
        ("env: {id: CartPole-v1, vector: threads}", False),
        ("steps: many", False),
    ],
)
def test_it_agrees_with_rlframe(editor, text, valid):
    config = {"env": "CartPole-v1", "agent": "ppo", "steps": 8} | yaml.safe_load(text)
    assert editor.is_valid(config) == valid
    if valid:
        load_config(rlframe.RunConfig, config)
    else:
        with pytest.raises(rlframe.InputError):
            load_config(rlframe.RunConfig, config)
