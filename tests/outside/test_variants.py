"""Algorithms that other people would write, as files that import only public names."""

import ast
import json
from pathlib import Path

import jsonschema
import numpy as np
import onnxruntime
import pytest
import torch

import rlframe
from pages import files
from rlframe.wiring import registry
from runs import SMALL_PPO, Crash, CrashAfter, Keep, assert_same_run, cli, tensors
from sandbox import cli_json, own_registry

FILES = {path.stem: path for path in (Path(__file__).parent / "fixtures").glob("*.py")}
AGENTS = {"rollback": "rollback", "rnd": "rnd", "lagrangian": "lagrangian", "penalties": "penalized"}


@pytest.fixture(autouse=True)
def with_the_files():
    with own_registry():
        for path in FILES.values():
            registry.add_plugin(str(path))
        yield


def config(agent, steps=512, **options):
    env = {"id": "costly:Costly-v0", "num_envs": 2}
    return {"env": env, "agent": SMALL_PPO | {"name": agent, **options}, "steps": steps, "log_every": 64}


def trained(settings):
    run = rlframe.train(settings, hooks=[keep := Keep()], progress=False)
    return run, keep.agent


@pytest.mark.parametrize(("name", "most"), [("rollback", 12), ("rnd", 50), ("lagrangian", 40), ("penalties", 50)])
def test_each_is_short_uses_public_names_and_stands_in_the_manual(name, most):
    source = FILES[name].read_text(encoding="utf-8")
    nodes = list(ast.walk(ast.parse(source)))
    assert sum(bool(line.strip()) for line in source.splitlines()) <= most
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    assert modules <= {"abc", "rlframe", "rlframe.deep", "rlframe_plugins.policy_gradient"}
    private = {node.attr for node in nodes if isinstance(node, ast.Attribute) and node.attr.startswith("_")}
    assert private <= {"_replace"}  # A named tuple's public method.
    assert not {"update", "observe", "learn"} & {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    assert files("extending.md")[f"{name}.py"].partition("\n")[2].strip() == source.strip()


@pytest.mark.parametrize("agent", AGENTS.values())
def test_each_is_replayed_resumed_exactly_and_exported(agent, caplog):
    settings = config(agent) | {"checkpoint_every": 150}
    run, whole = trained(settings)
    assert "update" in whole.executor.choices
    assert {choice for chosen in whole.executor.choices.values() for choice in chosen.values()} == {"replay"}

    with pytest.raises(Crash):
        rlframe.train(settings | {"out": "broken"}, hooks=[CrashAfter(320)], progress=False)
    assert_same_run(rlframe.resume("broken", progress=False).path, run.path)
    assert not caplog.text

    obs, policy = (
        np.float32([[time, length] for length in (2, 3, 4) for time in range(length)]),
        rlframe.load_policy(run),
    )
    (exported,) = onnxruntime.InferenceSession(rlframe.export(run)).run(None, {"obs": obs})
    assert exported.tolist() == list(map(policy, obs))
    assert tensors(run) != tensors(rlframe.train(config("ppo", lr=3e-4), progress=False))


def test_the_other_clipping_rule_pulls_a_ratio_back_where_ppos_lets_it_be():
    slopes = []
    for agent in "ppo", "rollback":
        ratio = torch.tensor([1.1, 1.5], requires_grad=True)
        trained(config(agent, 64))[1].policy_loss(ratio, torch.ones(2)).backward()
        slopes.append((2 * ratio.grad).tolist())
    assert slopes == [pytest.approx([-1, 0]), pytest.approx([-1, 0.3])]


def test_novelty_falls_where_the_agent_has_been_and_the_second_critic_learns():
    run, agent = trained(config("rnd", 4096, lr=0.01))
    seen, unseen = agent.bonus_of(np.float32([[1, 3], [30, 9]]))
    assert unseen > 10 * seen
    assert run.metrics[-1]["novelty"] < 0.1 * run.metrics[0]["novelty"]
    assert run.metrics[-1]["bonus_value_loss"] < 0.1 * run.metrics[0]["bonus_value_loss"]


@pytest.mark.parametrize(("limit", "least", "most"), [(2, 0.9, 1), (0.3, 0.15, 0.45)])
def test_the_lagrangian_agent_spends_up_to_its_limit(limit, least, most):
    run, _ = trained(config("lagrangian", 8192, lr=0.003, cost_limit=limit, multiplier_lr=0.3, entropy_weight=0.05))
    assert least <= np.mean([row["cost"] for row in run.metrics[64:]]) <= most


def test_a_loaded_policy_has_no_untrained_network():
    agent = rlframe.load_policy(rlframe.train(config("rnd", 64), progress=False)).agent
    for name in "critic", "bonus_critic", "predictor":
        with pytest.raises(rlframe.RunError, match=f"a saved policy has no {name}"):
            getattr(agent, name)(torch.zeros(1, 2))


def test_a_new_kind_is_listed_described_and_in_the_schema():
    assert cli_json("list")["penalties"] == cli_json("list", "penalties")["penalties"] == ["lasso"]
    assert cli_json("describe", "penalty", "lasso")["fields"]["strength"]["default"] == 1e-4
    assert cli_json("describe", "agent", "penalized")["fields"]["penalty"]["takes"] == "penalty plugin"
    validator = jsonschema.Draft7Validator(json.loads(cli("schema").stdout))
    for penalty, valid in ({"strength": 0.1}, True), ("lasso", True), ({"strength": -1}, False), ("ridge", False):
        assert validator.is_valid(config("penalized", penalty=penalty)) == valid
    assert cli("check", "penalty", "lasso").exit_code == 0
    with pytest.raises(rlframe.InputError, match=r"agent\.penalty: unknown penalty 'laso'; did you mean 'lasso'"):
        rlframe.train(config("penalized", penalty="laso"))


def test_a_plugin_of_a_new_kind_must_make_the_promise_too(caplog):
    @rlframe.register
    class Silent(registry.load("penalty", "lasso")):
        """The same, without the promise."""

    assert not trained(config("penalized", 64, penalty="silent"))[1].executor.choices
    assert "add `replayable = True` to the spec Silent" in caplog.text
