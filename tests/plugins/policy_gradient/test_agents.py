from dataclasses import replace

import numpy as np
import pytest
import torch
from gymnasium import spaces

import rlframe
from models import two_states
from on_policy import AGENTS, CONTINUOUS, DISCRETE, batches_of, make_agent, random_rollout, step, weights
from rlframe import InputError, Transition
from rlframe.deep import flat_gradient
from rlframe.mdp import softmax_policy
from rlframe.study.lab_episodes import sample, with_horizon
from rlframe_plugins.policy_gradient.ppo import clipped_value_loss

ESTIMATORS = ["monte_carlo", "td", "n_step", "gae", "vtrace", "episode_return"]
REFUSED = {("reinforce", name): "bootstraps from a critic" for name in ("td", "n_step", "gae", "vtrace")}
REFUSED["actor_critic", "episode_return"] = "needs whole episodes"
DIAGNOSTICS = {"entropy", "approx_kl", "clip_fraction", "explained_variance", "grad_norm"}
SMALL = {"rollout_steps": 1, "epochs": 1, "network": {"hidden": [4]}}


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("name", AGENTS)
def test_a_pairing_learns_and_reports_or_is_refused_with_the_reason(name, estimator):
    config = SMALL | {"name": name, "estimator": estimator, "discount_gradient": True}
    if reason := REFUSED.get((name, estimator)):
        with pytest.raises(InputError, match=f"estimator: .*{reason}"):
            make_agent(config)
        return
    agent = make_agent(config, num_envs=2, executor="eager")
    before = weights(agent.policy)
    metrics = agent.observe(replace(step([0, 1], [-1, 3], terminated=True), action=np.array([0, 1])))
    assert DIAGNOSTICS.issubset(metrics)
    assert np.isfinite(list(metrics.values())).all()
    change = (weights(agent.policy) - before)[-3:]  # The biases of the logits.
    assert change[1] > max(change[0], 0)


@pytest.mark.parametrize(("name", "reason"), [("trpo", "trust region"), ("reinforce", "no critic")])
def test_a_shared_network_is_refused_where_it_makes_no_sense(name, reason):
    with pytest.raises(InputError, match=f"shared_network: .*{reason}"):
        make_agent({"name": name, "shared_network": True})


FALLING = {"start": 1e-2, "end": 0}
MOVING = {"lr": FALLING, "entropy_weight": FALLING}


@pytest.mark.parametrize("actions", [DISCRETE, CONTINUOUS], ids=str)
@pytest.mark.parametrize(
    "config",
    [
        {"name": "reinforce"} | MOVING,
        {"name": "vpg", "shared_network": True, "critic_first": True, "value_lr": FALLING} | MOVING,
        {"name": "a2c", "shared_network": True} | MOVING,
        {"name": "ppo", "shared_network": True, "value_clip": FALLING, "max_kl": 1e-3, "clip": FALLING} | MOVING,
        {"name": "trpo", "lr": FALLING, "cg_steps": 3},
    ],
    ids=lambda config: config["name"],
)
def test_replayed_updates_are_the_eager_ones_while_schedules_move(config, actions):
    config = SMALL | config | {"epochs": 2, "normalize_obs": True}
    replayed, eager = agents = [make_agent(config, actions, executor=way, steps=8) for way in ("auto", "eager")]
    for time in range(8):
        steps = random_rollout(eager, 16, seed=time)
        for agent in agents:
            agent.advance_schedules(time)
            agent.improve(steps)
    assert weights(replayed.policy) == pytest.approx(weights(eager.policy), abs=1e-4)
    assert {way for choices in replayed.executor.choices.values() for way in choices.values()} == {"replay"}


TRUE, UNDISCOUNTED = (0.437324, -0.894643), (0.493734, -1.106333)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"baseline": "none", "discount_gradient": True}, TRUE),
        ({"baseline": "mean", "discount_gradient": True}, TRUE),
        ({"baseline": "mean", "discount_gradient": False}, UNDISCOUNTED),
        ({"baseline": "mean", "discount_gradient": True, "estimator": "episode_return"}, TRUE),
    ],
)
def test_reinforces_gradient_converges_to_the_exact_one_of_its_convention(options, expected):
    episodes, theta = 100_000, np.array([[0.5, 0], [-0.5, 0]])
    policy = np.vstack([softmax_policy(two_states(), theta)] * 4 + [[1, 0]])
    drawn = sample(with_horizon(two_states(), 4), policy, episodes, 5, np.random.default_rng(0))
    obs = np.eye(2, dtype=np.float32)[drawn.state % 2]
    steps = Transition(obs, drawn.action, drawn.reward, obs, drawn.terminated, drawn.truncated, 0 * drawn.action)

    config = {"name": "reinforce", "gamma": 0.9, "network": {"hidden": []}, "rollout_steps": episodes} | options
    agent = make_agent(config, spaces.Discrete(2), spaces.Discrete(2), executor="eager")
    logits = next(agent.policy.parameters())
    logits.detach().copy_(torch.tensor(theta.T))
    gradients = []
    agent.optimizer.minimize = lambda loss: gradients.append(flat_gradient(-loss, [logits])) or loss
    agent.improve(steps.map(lambda array: array[:, None]))
    assert gradients[0][:2].tolist() == pytest.approx(expected, abs=0.02)


def test_the_mean_baseline_leaves_out_the_episodes_own_return():
    agent = make_agent({"name": "reinforce", "rollout_steps": 3}, executor="eager")
    batches = batches_of(agent)
    for reward in 1, 2, 6:
        agent.observe(step([0], reward, terminated=True))
    assert batches[0].advantage.tolist() == [1 - 4, 2 - 3.5, 6 - 1.5]


def test_reinforce_finds_the_best_coin_in_the_short_corridor():
    rights = []

    class Watch:
        @rlframe.hookimpl
        def rlframe_run_start(self, training):
            with torch.no_grad():
                rights.append(training.agent.policy.distribution(torch.ones(1, 1)).log_probs[0, 1].exp().item())

        rlframe_checkpoint = rlframe_run_start

    rlframe.train("reinforce-corridor", hooks=[Watch()], progress=False)
    assert rights[0] == pytest.approx(0.05, abs=0.002)
    assert rights[-1] == pytest.approx(2 - 2**0.5, abs=0.04)


def test_initial_odds_must_fit_the_actions():
    with pytest.raises(InputError, match="initial_odds: has 2 entries for 3 discrete actions"):
        make_agent({"name": "reinforce", "initial_odds": [1, 2]})


def test_vpg_takes_weights_and_targets_from_different_estimators():
    agents = [
        make_agent({"name": "vpg", "estimator": "td"} | options, executor="eager")
        for options in ({}, {"estimator": "monte_carlo"}, {"value_estimator": "monte_carlo"}, {"weight": "q"})
    ]
    steps = random_rollout(agents[0], 20)
    td, monte_carlo, mixed, q = (agent.prepare(steps) for agent in agents)
    assert td.target != pytest.approx(monte_carlo.target)
    assert (mixed.advantage.tolist(), mixed.target.tolist()) == (td.advantage.tolist(), monte_carlo.target.tolist())
    assert q.advantage == pytest.approx(td.target, abs=1e-6)


@pytest.mark.parametrize(("critic_first", "advantage"), [(False, 1), (True, 0.75)])
def test_vpg_can_estimate_advantages_with_the_critic_that_it_has_just_fitted(critic_first, advantage):
    options = {"critic_first": critic_first, "value_lr": 0.25, "normalize_advantage": False, "network": {"hidden": []}}
    metrics = make_agent(SMALL | {"name": "vpg"} | options, executor="eager").observe(step([0], 1, terminated=True))
    assert metrics["policy_loss"] == pytest.approx(advantage * np.log(3))  # Adam's first step moves V by its rate.


def test_a_clipped_value_gains_nothing_beyond_the_clip_but_still_loses():
    value = torch.tensor([0.1, 0.5, -0.5], requires_grad=True)
    loss = clipped_value_loss(value, torch.zeros(3), torch.ones(3), torch.tensor(0.2))
    assert 3 * loss.item() == pytest.approx(0.9**2 + 0.8**2 + 1.5**2)
    assert (3 * flat_gradient(loss, [value])).tolist() == pytest.approx([-1.8, 0, -3])


def test_ppos_schedules_reach_a_replayed_update():
    agent = make_agent({"name": "ppo", "clip": {"start": 1e3, "end": 0}, "value_clip": 0.1, "epochs": 2}, steps=10)
    batch = agent.prepare(random_rollout(agent, 16))
    assert agent.learn(batch)["clip_fraction"] == 0
    agent.advance_schedules(10)
    assert agent.learn(batch)["clip_fraction"] == 1


def trpo_step(change=lambda batch: batch, **options):
    agent = make_agent({"name": "trpo", "network": {"hidden": [4]}} | options, executor="eager")
    before = weights(agent.policy)
    metrics = agent.step_policy(change(agent.prepare(random_rollout(agent, 32))))
    return metrics, (weights(agent.policy) != before).any()


def test_trpo_steps_to_the_edge_of_its_trust_region():
    metrics, moved = trpo_step(damping=1e-4, shrink=0.95, max_kl=1e-3)
    assert moved
    assert 0.85e-3 < metrics["kl"] <= 1e-3
    assert metrics["improvement"] > 0


def test_trpo_keeps_its_policy_when_all_advantages_are_zero():
    metrics, moved = trpo_step(lambda batch: batch._replace(advantage=0 * batch.advantage))
    assert (moved, metrics["step_fraction"], metrics["kl"]) == (False, 0, 0)


@pytest.mark.parametrize("failure", [{"kl": 1.0}, {"improvement": -1.0}, {"improvement": np.nan}])
def test_trpo_keeps_its_policy_when_every_candidate_fails(failure):
    agent = make_agent({"name": "trpo", "network": {"hidden": [4]}, "backtracks": 3}, executor="eager")
    before, trial = weights(agent.policy), agent._trial
    agent._trial = lambda *arrays: trial(*arrays) | failure
    assert agent.step_policy(agent.prepare(random_rollout(agent, 32)))["step_fraction"] == 0
    assert np.array_equal(weights(agent.policy), before)
