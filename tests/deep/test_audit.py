"""The promise of a replay, and its audit, in real agents and runs."""

import re
from operator import mul
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from torch import nn

import rlframe
from replaying import UNIT, made
from rlframe.deep import Executor, torch_internals
from rlframe.deep.executor import audit, executor, replay, tape
from rlframe.deep.executor.native.instructions import Instruction, each
from rlframe.deep.executor.native.ir import where
from rlframe.deep.executor.rules import RULES
from rlframe.wiring import registry
from rlframe_plugins.models.ensemble_spec import Ensemble
from rlframe_plugins.networks.layers_spec import MLP
from rlframe_plugins.off_policy.sac import SACAgent
from rlframe_plugins.off_policy.sac_spec import SAC
from rlframe_plugins.planning.mve_spec import MVE
from runs import SMALL_PPO, SMALL_SAC, Keep

CPU = torch.device("cpu")
OBS = np.zeros((1, 1), np.float32)


def run(agent, *overrides, env="Pendulum-v1", steps=200, hooks=()):
    config = {"env": env, "agent": agent, "steps": steps, "eval": {"episodes": 0}, "device": "cpu", "log_every": 20}
    return load_file(rlframe.train(config, overrides, hooks=hooks, progress=False).path / "policy.safetensors")


def assert_identical(one, other):
    torch.testing.assert_close(one, other, atol=0, rtol=0)


class MySAC(SAC):
    pass


class PromisedSAC(SAC):
    replayable = True


class MyMLP(MLP):
    pass


class MyEnsemble(Ensemble):
    pass


def built(spec):
    return spec.build(made("agent", "sac", actions=UNIT).context)


def replays(agent):
    agent.act(OBS, explore=False)
    return bool(agent.executor.choices)


def test_a_promise_is_not_inherited():
    assert (SAC.replayable, MySAC.replayable, PromisedSAC.replayable) == (True, False, True)


@pytest.mark.parametrize(
    ("spec", "named"),
    [(MySAC, "the spec MySAC"), (lambda: SAC(network=MyMLP()), "the spec MyMLP")],
    ids=["agent", "network"],
)
def test_every_plugin_must_promise_and_one_line_says_so(spec, named, caplog):
    agent = built(spec())
    assert not replays(agent)
    assert not replays(agent)
    (message,) = caplog.messages
    assert f"add `replayable = True` to {named}; `rlframe check`" in message


def test_a_subclass_that_promises_replays(caplog):
    assert replays(built(PromisedSAC()))
    assert not caplog.messages


def test_a_built_in_spec_does_not_speak_for_a_subclass_of_its_agent():
    class Changed(SACAgent):
        pass

    assert not replays(Changed(SAC(), built(SAC()).context))


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        (dict, (True, True)),
        (lambda: {"base": MySAC()}, (False, True)),
        (lambda: {"model": MyEnsemble()}, (True, False)),
    ],
    ids=["both", "base", "model"],
)
def test_value_expansion_replays_each_part_by_its_own_promise(options, wanted):
    agent = built(MVE(**options()))
    assert (agent.base.executor.may_replay, agent.buffer.model.executor.may_replay) == wanted


def deep_agents():
    specs = {entry.name: registry.load("agent", entry.name) for entry in registry.entries("agent")}
    deep = {name: spec for name, spec in specs.items() if issubclass(spec, rlframe.DeepSpec | MVE)}
    return [name for name, spec in deep.items() if spec.__module__.startswith("rlframe_plugins.")]


SHORT = {
    "warmup_steps": 16,
    "train_every": 4,
    "batch_size": 16,
    "rollout_steps": 8,
    "simulations": 4,
    "workers": 1,
    "network": {"hidden": [8]},
}
SMALL_MODEL = {"members": 2, "network": {"hidden": [8]}, "warmup_steps": 32, "gradient_steps": 4, "batch_size": 8}


@pytest.mark.parametrize("name", deep_agents())
def test_every_built_in_agent_replays(name, caplog):
    spec = registry.load("agent", name)
    agent = {"name": name} | {key: value for key, value in SHORT.items() if key in spec.model_fields}
    if name == "actor_critic":
        del agent["rollout_steps"]
    if name == "mve":
        agent |= {"base": SMALL_SAC, "model": SMALL_MODEL}
    env = "Pendulum-v1" if name in ("ddpg", "td3", "sac", "mve") else "CartPole-v1"
    run(agent, env=env, steps=120, hooks=[keep := Keep()])
    owners = [keep.agent.base, keep.agent.buffer.model] if name == "mve" else [keep.agent]
    for owner in owners:
        assert len(owner.executor.choices) >= 2
        assert {way for ways in owner.executor.choices.values() for way in ways.values()} == {"replay"}
    assert not caplog.messages


@pytest.mark.parametrize("agent", [SMALL_PPO, SMALL_SAC], ids=["ppo", "sac"])
def test_audits_change_no_result(agent, monkeypatch):
    usual = run(agent, steps=100)
    monkeypatch.setattr(executor, "AUDIT_INTERVAL", 3)
    assert_identical(run(agent, steps=100), usual)
    instead = replay.Replay._instead  # From here every audit is suspicious, and steps through the tape.
    monkeypatch.setattr(replay.Replay, "_instead", lambda *given: instead(*given) or "something")
    monkeypatch.setattr(executor, "AUDIT_INTERVAL", 20)
    assert_identical(run(agent, steps=100), usual)


def test_audits_thin_out_to_a_bounded_interval(monkeypatch):
    monkeypatch.setattr(executor, "AUDIT_INTERVAL", 13)
    eager_call, audited = Mock(), []  # The executor does not look into a library's object.
    function = Executor(object(), CPU, seed=0, replayable=True).compile("f", lambda x: eager_call() and x + 1)
    for call in range(1, 60):
        eager_call.reset_mock()
        function(np.ones(1))
        audited += [call] * eager_call.call_count
    assert audited == [1, 2, 4, 8, 16, 29, 42, 55]


def wrong_adam(from_step):
    def too_high(lr, count):
        return where(count >= from_step, 1.2 * lr, lr)

    def rule(*arguments, lr, right=RULES["_fused_adam"], **options):
        rate = torch.empty(())
        return [each(too_high, rate, lr, arguments[-1][0]), *right(*arguments, lr=rate, **options)]

    return rule


def test_a_wrong_kernel_is_never_used(monkeypatch, caplog):
    monkeypatch.setitem(RULES, "_fused_adam", wrong_adam(from_step=1))
    torch.testing.assert_close(run(SMALL_SAC), run(SMALL_SAC, "executor=eager"), atol=1e-4, rtol=1e-3)
    assert re.search("SACAgent.update runs eagerly.* differs, as the executor's kernel for _fused_adam_", caplog.text)


def test_a_kernel_that_goes_wrong_later_stops_the_run_and_names_the_tensor(monkeypatch):
    monkeypatch.setitem(RULES, "_fused_adam", wrong_adam(from_step=20))
    with pytest.raises(rlframe.RunError, match=r"at call 32: PPOAgent\.\S+(weight|bias|log_std) differs.*_fused_adam_"):
        run(SMALL_PPO, steps=2000)


def test_a_kernel_that_is_off_by_one_percent_is_caught(monkeypatch, caplog):
    monkeypatch.setitem(RULES, "tanh", lambda out, x, right=RULES["tanh"]: [*right(out, x), each(mul, out, out, 1.01)])
    run(SMALL_PPO, steps=64)
    assert "the executor's kernel for tanh is wrong" in caplog.text


def test_a_wrong_fusion_is_caught(monkeypatch, caplog):
    monkeypatch.setattr(Instruction, "_overlap", lambda *_: False)
    function = Executor(object(), CPU, seed=0, replayable=True).compile("f", lambda x: (y := x + 1) * y.T)
    x = np.arange(40.0 * 40).reshape(40, 40)
    np.testing.assert_allclose(function(x), (x + 1) * (x + 1).T)
    assert "the result differs, as the executor fused" in caplog.text


def test_a_wrong_rewrite_is_caught(monkeypatch, caplog):
    monkeypatch.setattr(tape, "simplified", lambda operations, _: [x for x in operations if x.name != "mul_"])
    function = Executor(object(), CPU, seed=0, replayable=True).compile("f", lambda x: (x + 1).mul_(2))
    assert function(np.ones(2)).tolist() == [4, 4]
    assert "the result differs, as the executor rearranged" in caplog.text


@pytest.mark.parametrize("shape", [(8, 70, 40), (3, 20, 9), (40, 300, 64)])
def test_the_rounding_of_a_product_with_rearranged_weights_raises_no_alarm(shape, caplog):
    """torch too rounds differently in another layout, so the audit has to give it the one that it had."""

    def last_bits(x, w):
        return (1e6 * torch.cat([x @ w.T, x @ w[:3].T.contiguous()], 1)).frac()

    function = Executor(object(), CPU, seed=0, replayable=True).compile("f", last_bits)
    rng = np.random.default_rng(0)
    function(rng.normal(size=shape[:2]), rng.normal(size=shape[:0:-1]))
    assert not caplog.text


class Ties(nn.Module):
    """Every decision hangs on rounding: the columns are equal but for the order of their sums."""

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(64, generator=torch.Generator().manual_seed(0)))
        self.bias, self.norm = nn.Parameter(torch.zeros(2)), nn.BatchNorm1d(2)
        self.optimizer = rlframe.build("optimizer", {"name": "adam", "eps": 1e-12}).build(
            self.parameters(), torch.tensor(0.1), None
        )

    def update(self, x):
        both = torch.stack([(x * self.weight).sum(1), (x * self.weight).flip(1).sum(1)], 1)
        noise = 1e6 * (both[:, 0] - both[:, 1])
        loss = noise.relu().mean() + noise.clamp(-1, 1).mean() + self.norm(both + self.bias).pow(3).mean()
        drawn = torch.distributions.Gamma(noise.abs() + 0.5, 1.0).sample()
        return {"norm": self.optimizer.minimize(loss), "best": both.argmax(1), "drawn": drawn}


def test_rounding_that_is_blown_up_raises_no_alarm(monkeypatch, caplog):
    monkeypatch.setattr(executor, "AUDIT_INTERVAL", 2)
    verdicts, fault = [], audit.Audit.fault
    monkeypatch.setattr(audit.Audit, "fault", lambda *given: verdicts.append(fault(*given)) or verdicts[-1])
    ties, rng = Ties(), np.random.default_rng(0)
    update = Executor(ties, CPU, seed=0, replayable=True).compile("update", ties.update)
    for _ in range(20):
        update(rng.normal(size=(32, 64)))
    assert verdicts == [None] * 11  # Every audit saw a large difference, and traced it to rounding.
    assert not caplog.messages


class Meddle:
    def __init__(self, change, step=100):
        self.change, self.step = change, step

    @rlframe.hookimpl
    def rlframe_metrics(self, training):
        if training.step == self.step:
            self.change(training.agent)


@pytest.mark.parametrize(
    "change",
    [
        lambda agent: setattr(agent, "spec", agent.spec.model_copy(update={"tau": 0.5})),
        lambda agent: setattr(agent.critic_optimizer, "max_norm", 1e-3),
        lambda agent: agent.critics.requires_grad_(False),
        lambda agent: agent.policy.network.register_forward_hook(lambda layer, inputs, output: output / 9),
        lambda agent: next(agent.policy.parameters()).register_hook(lambda gradient: 0 * gradient),
    ],
    ids=["spec", "attribute", "frozen", "forward hook", "gradient hook"],
)
def test_what_a_hook_changes_takes_effect_at_once(change, caplog):
    fast, eager = (run(SMALL_SAC, f"executor={way}", hooks=[Meddle(change)]) for way in ("auto", "eager"))
    torch.testing.assert_close(fast, eager, atol=1e-4, rtol=1e-3)
    assert not caplog.messages


def test_a_hook_that_only_takes_the_metrics_costs_no_recording(monkeypatch):
    trials, trial = [], replay.Trial
    monkeypatch.setattr(executor, "Trial", lambda *given: trials.append(None) or trial(*given))
    run(SMALL_SAC)
    alone = len(trials)
    run(SMALL_SAC, hooks=[Meddle(None, step=-1)])
    assert len(trials) == 2 * alone > 0


def test_a_hook_that_only_looks_changes_no_result():
    assert_identical(run(SMALL_SAC, hooks=[Meddle(lambda agent: agent.state_dict())]), run(SMALL_SAC))


def test_a_hook_may_keep_the_agent_and_change_it_later():
    class Later:
        @rlframe.hookimpl
        def rlframe_run_start(self, training):
            self.optimizer = training.agent.critic_optimizer

        @rlframe.hookimpl
        def rlframe_metrics(self, training):
            self.optimizer.max_norm = 1e-3 if training.step >= 100 else None

    fast, eager = (run(SMALL_SAC, f"executor={way}", hooks=[Later()]) for way in ("auto", "eager"))
    torch.testing.assert_close(fast, eager, atol=1e-4, rtol=1e-3)


def test_lending_an_agent_lends_its_model():
    agent = built(MVE())
    with agent.lent():
        assert agent.buffer.model.executor.loans == 1


def test_no_checkpoint_holds_calls_that_an_audit_would_reject(monkeypatch):
    monkeypatch.setitem(RULES, "_fused_adam", wrong_adam(from_step=20))
    agent = {"name": "ppo", "rollout_steps": 8, "batch_size": 8, "epochs": 1}
    with pytest.raises(rlframe.RunError, match="at call 22"):
        run(agent, "out=stopped", "checkpoint_every=88", steps=400)
    assert [int(path.stem) for path in Path("stopped/checkpoints").iterdir()] == [88]


def test_a_torch_that_lacks_something_private_runs_eagerly_and_says_so(monkeypatch, caplog):
    wanted = run(SMALL_SAC, "executor=eager", steps=100)
    monkeypatch.setattr(torch_internals, "MISSING", [])
    for name in "_fused_adam", "_foreach_lerp", "_foreach_copy":
        monkeypatch.setattr(torch_internals, name, torch_internals._find(f"torch:{name}_gone"))
    torch.testing.assert_close(run(SMALL_SAC, steps=100), wanted, atol=1e-4, rtol=1e-3)
    (message,) = caplog.messages
    assert f"torch {torch.__version__} lacks torch._fused_adam_gone" in message


def test_a_policy_first_called_under_inference_mode_works_outside_it():
    config = {"env": "CartPole-v1", "agent": SMALL_PPO, "steps": 32, "eval": {"episodes": 0}}
    policy, obs = rlframe.load_policy(rlframe.train(config, progress=False).path), np.ones(4, np.float32)
    with torch.inference_mode():
        first = policy(obs)
        policy(obs, explore=True)
    assert [policy(obs) for _ in range(5)] == [first] * 5
    assert {policy(obs, explore=True) for _ in range(20)} == {0, 1}


def test_only_one_module_uses_torchs_private_api():
    """A private name counts if it hangs on ``torch``, or if torch's modules, tensors or operations have it."""
    known = {*dir(torch.Tensor), *dir(nn.Linear(1, 1)), *dir(torch.ops.aten.add.Tensor), *dir(torch.optim.Optimizer)}
    private = "|".join(name for name in known if re.fullmatch("_[a-z].*", name))
    use = re.compile(rf"\b(torch|aten)(\.\w+)*\._[a-zA-Z]|from torch\S* import .*\b_[a-z]|(?<!self)\.({private})\b")
    root = Path(rlframe.__file__).parents[1]
    sources = [path for folder in ("rlframe", "plugins") for path in (root / folder).rglob("*.py")]
    users = {path.name for path in sources if "torch" in (text := path.read_text("utf-8")) and use.search(text)}
    assert users == {"torch_internals.py"}
