"""The parts that a config can swap in every deep agent."""

import math

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import rlframe
from replaying import UNIT, made
from rlframe.deep import GreedyPolicy, OnPolicyAgent, Optimizer, TorchOptimizer
from rlframe.spaces import Actions
from rlframe.wiring import registry
from rlframe_plugins.off_policy import DQNAgent
from runs import Crash, CrashAfter, Keep, assert_same_run

SMALL = {"network": {"hidden": [8]}}
ON, OFF = SMALL | {"rollout_steps": 16}, SMALL | {"warmup_steps": 20, "batch_size": 8, "train_every": 4}
AGENTS = {
    **dict.fromkeys(["ppo", "a2c", "vpg", "trpo", "reinforce"], ON),
    **dict.fromkeys(["dqn", "c51", "ddpg", "td3", "sac"], OFF),
    "alphazero": ON | {"simulations": 2, "gradient_steps": 2, "batch_size": 8},
}


def replays_and_resumes(agent, replayed=True, **options):
    env = "FrozenLake-v1" if agent in ("dqn", "c51", "alphazero") else {"id": "Pendulum-v1", "max_episode_steps": 16}
    config = {"env": env, "agent": {"name": agent, **AGENTS[agent], **options}, "steps": 96, "eval": {"episodes": 0}}
    config |= {"checkpoint_every": 40, "log_every": 32}
    run = rlframe.train(config, hooks=[keep := Keep()], progress=False)
    assert (set(keep.agent.executor.choices["update"].values()) == {"replay"}) == replayed
    with pytest.raises(Crash):
        rlframe.train(config | {"out": "broken"}, hooks=[CrashAfter(50)], progress=False)
    assert_same_run(rlframe.resume("broken", progress=False).path, run.path)
    return run, keep.agent


@pytest.mark.parametrize(
    ("agent", "optimizer"),
    [(agent, ["adamw", "rmsprop", "sgd"][index % 3]) for index, agent in enumerate(AGENTS)] + [("sac", "adamw")],
)
def test_every_deep_agent_takes_another_optimizer(agent, optimizer):
    _, trained = replays_and_resumes(agent, optimizer=optimizer)
    kind = type(rlframe.build("optimizer", optimizer).build([], torch.zeros(()), None))
    held = [x for x in vars(trained).values() if isinstance(x, Optimizer)]
    assert {(type(x), getattr(x, "weight_decay", 0.01)) for x in held} == {(kind, 0.01)}


@pytest.mark.parametrize(("make", "options"), [(torch.optim.AdamW, {"fused": True}), (torch.optim.NAdam, {})])
def test_one_of_torchs_optimizers_is_wrapped_in_a_few_lines(make, options):
    @rlframe.register
    class Wrapped(rlframe.OptimizerSpec):
        replayable = True

        def build(self, parameters, lr, max_norm):
            return TorchOptimizer(parameters, lr, max_norm, make, **options)

    replays_and_resumes("ppo", replayed=bool(options), optimizer="wrapped", lr={"start": 0.01, "end": 0})


def test_an_agents_own_eps_holds_until_the_config_has_one():
    assert made("agent", "ppo").optimizer.eps == 1e-5
    assert made("agent", {"name": "ppo", "optimizer": "adamw"}).optimizer.eps == 1e-5
    assert made("agent", {"name": "ppo", "optimizer": {"eps": 0.1}}).optimizer.eps == 0.1


def test_an_optimizer_that_would_be_ignored_is_refused():
    class Own(OnPolicyAgent):
        update = None

    @rlframe.register
    class Mine(rlframe.OnPolicySpec):
        def build(self, context):
            return Own(self, context)

    made("agent", "mine")
    with pytest.raises(rlframe.InputError, match=r"agent\.optimizer: would be ignored"):
        made("agent", {"name": "mine", "optimizer": "sgd"})


@pytest.mark.parametrize("agent", ["ppo", "trpo", "sac"])
def test_beta_replays_resumes_and_exports(agent):
    run, _ = replays_and_resumes(agent, distribution="beta")
    assert rlframe.export(run).is_file()  # It compares the file with the policy.


def test_sac_learns_through_betas_reparameterised_samples():
    (check,) = (c for c in rlframe.testing.checks("agent", "sac", {"distribution": "beta"}) if c.name == "update")
    assert check.judge()[0] == "passed"


@given(st.lists(st.floats(-3, 3), min_size=4, max_size=4), st.floats(-0.99, 0.99))
def test_beta_is_scipys_on_the_interval_from_minus_one_to_one(outputs, action):
    head = rlframe.build("distribution", "beta").build(Actions(UNIT), 0)
    ours = [head(torch.tensor([pair], dtype=torch.float64)) for pair in (outputs[:2], outputs[2:])]
    p, q = (stats.beta(*(1 + np.logaddexp(0, pair)), loc=-1, scale=2) for pair in (outputs[:2], outputs[2:]))
    found = ours[0].log_prob(torch.tensor([[action]], dtype=torch.float64)), ours[0].entropy(), ours[0].mode()
    assert [x.item() for x in found] == pytest.approx([p.logpdf(action), p.entropy(), p.mean()], abs=1e-8)
    x = np.sin(math.pi * (np.arange(4000) + 0.5) / 4000 - math.pi / 2)
    kl = (p.pdf(x) * (p.logpdf(x) - q.logpdf(x)) * np.sqrt(1 - x**2)).mean() * math.pi
    assert ours[0].kl(ours[1]).item() == pytest.approx(kl, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "space"),
    [
        ("auto", spaces.Discrete(3)),
        ("auto", spaces.MultiDiscrete([2, 3])),
        ("gaussian", spaces.Box(-1, 1, (2,))),
        ("beta", spaces.Box(-1, 1, (2,))),
    ],
    ids=str,
)
def test_a_distribution_takes_any_leading_axes(name, space):
    head = rlframe.build("distribution", name).build(Actions(space), 0.0)
    first, second = torch.randn(2, 4, 5, head.inputs, generator=torch.Generator().manual_seed(0))
    action = head(first).sample()

    def facts(first, second, action):
        return head(first).log_prob(action), head(first).entropy(), head(first).kl(head(second)), head(first).mode()

    by_rows = [torch.stack(each) for each in zip(*map(facts, first, second, action), strict=True)]
    torch.testing.assert_close(list(facts(first, second, action)), by_rows)
    assert by_rows[0].shape == (4, 5)


@pytest.mark.parametrize(
    ("config", "actions", "message"),
    [
        (
            {"name": "ppo", "distribution": "beta"},
            spaces.Box(0, np.inf, (1,)),
            "takes bounded actions here, but the env's are unbounded",
        ),
        ({"name": "ppo", "distribution": "beta", "log_std": -1}, UNIT, "spread of a Gaussian"),
        ({"name": "sac", "distribution": "gaussian"}, spaces.Discrete(2), "agent.distribution: takes bounded actions"),
        ({"name": "reinforce", "critic_network": "mlp"}, UNIT, "no critic"),
        ({"name": "ppo", "critic_network": "mlp", "shared_network": True}, UNIT, "no network of its own"),
        ({"name": "dqn", "critic_network": "mlp"}, UNIT, "unknown key"),
    ],
)
def test_a_part_that_cannot_fit_is_refused(config, actions, message):
    with pytest.raises(rlframe.InputError, match=message):
        made("agent", config, actions=actions)


@pytest.mark.parametrize(
    ("agent", "actions"), [("ppo", UNIT), ("ddpg", UNIT), ("td3", UNIT), ("sac", UNIT), ("sac", spaces.Discrete(2))]
)
def test_critics_have_their_own_network_which_starts_from_the_actors(agent, actions):
    config = {"name": agent, "network": {"hidden": [5], "layer_norm": True}, "critic_network": {"hidden": [7]}}
    built = made("agent", config, actions=actions)
    norms = [
        {layer.normalized_shape for layer in module.modules() if isinstance(layer, torch.nn.LayerNorm)}
        for module in (built.policy, getattr(built, "critics", None) or built.critic)
    ]
    assert norms == [{(5,)}, {(7,)}]
    assert rlframe.build("agent", built.spec.to_config()) == built.spec


def test_a_network_is_told_its_role_and_may_take_other_inputs():
    asked = []

    @rlframe.register
    class Noting(registry.load("network", "mlp")):
        def build(self, shape):
            asked.append(shape.role)
            return super().build(shape)

    for config, roles in [
        ({"name": "ppo"}, ["actor", "critic"]),
        ({"name": "ppo", "shared_network": True}, ["shared"]),
        ({"name": "dqn"}, ["critic"]),
    ]:
        asked.clear()
        agent = made("agent", config | {"network": "noting"})
        assert asked[1:] == roles  # The first only shows the size.
    assert agent.network(3, role="model", inputs=6)(torch.zeros(2, 6)).shape == (2, 3)


def test_noise_is_a_plugin():
    class Constant(rlframe.deep.Noise):
        def step(self, white):
            return np.full_like(white, 5)

    @rlframe.register
    class Push(rlframe.NoiseSpec):
        def build(self, agent, context):
            return Constant()

    agent = made("agent", {"name": "td3", "noise": "push", "warmup_steps": 0}, actions=UNIT)
    assert agent.act(np.zeros((1, 1), np.float32), explore=True).item() == 1


def test_an_exploration_by_values_serves_a_greedy_policys_subclass_or_is_refused():
    class Same(GreedyPolicy):
        pass

    class Other(GreedyPolicy):
        def forward(self, obs, mask=None, explore=False):
            return self.q(obs).argmin(1)

    def build(policy):
        class Agent(DQNAgent):
            def setup(self):
                super().setup()
                self.policy = policy(self.policy.q)

        spec = rlframe.build("agent", {"name": "dqn", "warmup_steps": 0, "exploration": "boltzmann"})
        return Agent(spec, made("agent", "dqn").context)

    assert 300 < build(Same).act(np.zeros((1000, 1), np.float32), explore=True).sum() < 700
    with pytest.raises(rlframe.InputError, match="needs action values"):
        build(Other)


def test_an_epsilon_that_plays_no_part_is_named(caplog):
    made("agent", {"name": "dqn", "exploration": "boltzmann"})
    assert not caplog.text
    made("agent", {"name": "dqn", "exploration": "boltzmann", "epsilon": 1})
    assert "agent.epsilon plays no part" in caplog.text


def test_a_specs_own_critic_network_is_what_an_option_changes():
    @rlframe.register
    class Deep(registry.load("agent", "sac")):
        critic_network = rlframe.option({"name": "mlp", "hidden": [3, 3, 3]})

    critic = rlframe.build("agent", {"name": "deep", "critic_network": {"activation": "tanh"}}).critic_network
    assert (critic.hidden, critic.activation) == ((3, 3, 3), "tanh")


def test_a_mistyped_role_and_a_distribution_without_a_kl_are_refused(monkeypatch):
    with pytest.raises(rlframe.InputError, match="did you mean 'critic'"):
        made("agent", "ppo").network(1, role="crtic")
    monkeypatch.delattr(rlframe.deep.Categorical, "kl")
    with pytest.raises(rlframe.InputError, match=r"agent\.distribution: has no kl"):
        made("agent", "trpo")
