"""Each loss on numbers small enough to follow by hand. Every row goes from the observation [0] to [1]."""

import math

import pytest
import torch
from gymnasium.spaces import Box, Discrete
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013

import rlframe
from replaying import UNIT, batch, by_hand, numbers, set_outputs
from rlframe.deep import SquashedGaussian
from rlframe_plugins.off_policy.c51 import project

ONLY_FIRST = [[True, False]]


@pytest.fixture
def noise(monkeypatch):
    return lambda value: monkeypatch.setattr(torch, "randn_like", lambda like: torch.full_like(like, value))


@pytest.mark.parametrize(
    ("options", "next_mask", "error", "loss"),
    [
        ({}, None, 2 - (1 + 0.5 * 8), 2.5),
        ({"loss": "squared"}, None, -3, 4.5),
        ({"double": True}, None, 2 - (1 + 0.5 * 3), 0.125),
        ({}, ONLY_FIRST, -0.5, 0.125),
        ({"double": True}, [[False, True]], -3, 2.5),
    ],
)
def test_dqn(options, next_mask, error, loss):
    agent = by_hand({"name": "dqn"} | options)
    set_outputs(agent.policy, [0.0, 2], [5.0, 4])
    set_outputs(agent.target_q, [0.0, 0], [3.0, 8])
    result = numbers(agent.update(batch([1], [1], [0.5], weight=[0.1], next_mask=next_mask)))
    assert (result["error"], result["loss"]) == ([error], approx(0.1 * loss))


def test_dueling_adds_centred_advantages_to_the_value():
    agent = by_hand({"name": "dqn", "dueling": True})
    set_outputs(agent.policy, [10.0, 1, 3], [0.0, 0, 0])
    assert agent.policy.q(torch.zeros(1, 1)).tolist() == [[9, 11]]


@pytest.mark.parametrize(
    ("reward", "probs"), [(0, [0, 1, 0]), (5, [0, 0, 1]), (-1, [1, 0, 0]), (0.25, [0, 0.75, 0.25])]
)
def test_c51_loses_no_mass_on_an_atom_or_beyond_the_last(reward, probs):
    projected = project(
        torch.tensor([[0.25, 0.25, 0.5]]), torch.full((1, 3), float(reward)), torch.tensor([-1.0, 0, 1])
    )
    assert projected.tolist() == [probs]


@given(st.lists(st.tuples(st.floats(0.01, 1), st.floats(-9, 9)), min_size=2, max_size=20))
def test_the_projection_keeps_the_mass_and_the_clipped_mean(pairs):
    probs, points = torch.tensor(pairs, dtype=torch.float64).T[:, None]
    atoms = torch.linspace(-3, 7, len(pairs), dtype=torch.float64)
    projected = project(probs, points, atoms)
    assert projected.min() >= 0
    assert projected.sum().item() == approx(probs.sum().item())
    assert (projected @ atoms).item() == approx((probs * points.clamp(-3, 7)).sum().item(), abs=1e-9)


@pytest.mark.parametrize(
    ("options", "next_mask", "target"),
    [({}, None, [0, 0.2, 0.8]), ({"double": True}, None, [0, 0.8, 0.2]), ({}, ONLY_FIRST, [0, 0.8, 0.2])],
)
def test_c51(options, next_mask, target):
    """The atoms −1, 0, 1 move to 0, 0.5, 1."""
    agent = by_hand({"name": "c51", "atoms": 3, "v_min": -1, "v_max": 1} | options)
    low, high, now = (list(map(math.log, probs)) for probs in ([0.7, 0.2, 0.1], [0.1, 0.2, 0.7], [0.5, 0.3, 0.2]))
    set_outputs(agent.policy, [low, now], [high, low])
    set_outputs(agent.target_logits, [now, now], [low, high])
    result = numbers(agent.update(batch([1], [0.5], [0.5], weight=[0.1], next_mask=next_mask)))
    cross_entropy = -sum(mass * log for mass, log in zip(target, now, strict=True))
    assert (result["error"], result["loss"], result["q"]) == (
        approx([cross_entropy]),
        approx(0.1 * cross_entropy),
        approx(-0.3),
    )


def test_c51_refuses_an_empty_range():
    with pytest.raises(rlframe.InputError, match="v_max: should be greater than v_min"):
        rlframe.build("agent", {"name": "c51", "v_min": 100})


def test_ddpg():
    agent = by_hand({"name": "ddpg"}, UNIT)
    set_outputs(agent.policy, [math.atanh(0.25)], [0.0])
    set_outputs(agent.target_policy, [0.0], [math.atanh(0.5)])
    set_outputs(agent.critic, [1.0], [0.0], per_action=2)
    set_outputs(agent.target_critic, [0.0], [4.0], per_action=4)
    result = numbers(agent.update(batch([[0.5], [0.5]], [1, 1], [0.5, 0], weight=[0.5, 1])))
    assert result["error"] == approx([2 - (1 + 0.5 * 6), 2 - 1])
    assert (result["critic_loss"], result["actor_loss"]) == approx(((0.5 * 4 + 1) / 2, -1.5))


@pytest.mark.parametrize(
    ("options", "drawn", "next_q"),
    [
        ({}, 1, 2 + 4 * 0.7),
        ({}, -9, 2 + 4 * 0),
        ({"smoothing_clip": 2}, 9, 2 + 4 * 1),
        ({"smoothing": 0}, 1, 2 + 4 * 0.5),
        ({"critics": 1}, 1, 4 + 4 * 0.7),
    ],
    ids=["smoothed", "noise clipped", "action clipped", "no smoothing", "one critic"],
)
def test_td3(options, drawn, next_q, noise):
    agent = by_hand({"name": "td3"} | options, UNIT)
    noise(drawn)
    set_outputs(agent.policy, [math.atanh(0.25)], [0.0])
    set_outputs(agent.target_policy, [0.0], [math.atanh(0.5)])
    for critic, target, q, later in zip(agent.critics, agent.target_critics, [1.0, 0.0], [4.0, 2.0], strict=False):
        set_outputs(critic, [q], [0.0], per_action=2)
        set_outputs(target, [0.0], [later], per_action=4)
    result = numbers(agent.update(batch([[0.5]], [1], [0.5], weight=[0.1])))
    errors = torch.tensor([2, 1][: len(agent.critics)]) - (1 + 0.5 * next_q)
    assert result["error"] == approx([errors.abs().mean().item()], abs=1e-6)
    assert (result["critic_loss"], result["actor_loss"]) == approx((0.1 * errors.square().sum().item(), -1.5), abs=1e-6)


def test_sac_measures_entropy_and_its_target_in_the_same_units(noise):
    """N(0,1) at its mean has the log-density −0.919 in [−1,1] units. In the env's it would be −1.612."""
    agent = by_hand({"name": "sac", "temperature": 2}, Box(-2, 2, (1,)))
    noise(0)
    set_outputs(agent.policy, [0.0, 0], [0.0, 0])
    for critic, target, q, later in zip(agent.critics, agent.target_critics, [1.0, 3.0], [4.0, 2.0], strict=True):
        set_outputs(critic, [q], [0.0], per_action=0)
        set_outputs(target, [0.0], [later], per_action=0)
    result = numbers(agent.update(batch([[0.5]], [1], [0.5], weight=[0.1])))
    target = 1 + 0.5 * (2 + 2 * 0.918939)
    assert result["critic_loss"] == approx(0.1 * 0.5 * ((1 - target) ** 2 + (3 - target) ** 2))
    assert (result["entropy"], result["actor_loss"]) == approx((0.918939, -(1 + 2 * 0.918939)))
    assert agent.target_entropy(None) == -1


def test_a_saturated_tanh_has_a_finite_log_probability_summed_over_coordinates():
    _, log_prob = SquashedGaussian(torch.full((3, 3), 10.0), torch.zeros(3, 3)).sample(torch.zeros(3, 3))
    assert (log_prob / 3).tolist() == approx([17.695] * 3, abs=1e-3)


@pytest.mark.parametrize(
    ("mask", "q", "entropy", "wanted"),
    [(None, 0.25 * 1 + 0.75 * 3, 0.562335, 0.5 * math.log(2)), (ONLY_FIRST, 1, 0, 0)],
)
def test_discrete_sac(mask, q, entropy, wanted):
    """The policy is (0.25, 0.75), the least Q is (1, 3), and the targets' is twice that."""
    agent = by_hand({"name": "sac", "temperature": 2})
    set_outputs(agent.policy, [0, math.log(3)], [0, math.log(3)])
    for critic, target, values in zip(agent.critics, agent.target_critics, ([1.0, 5], [2.0, 3]), strict=True):
        set_outputs(critic, values, [0.0, 0])
        set_outputs(target, [0.0, 0], [2 * value for value in values])
    rows = batch([0], [1], [0.5], mask=mask, next_mask=mask)
    result, target = numbers(agent.update(rows)), 1 + 0.5 * (2 * q + 2 * entropy)
    assert result["critic_loss"] == approx(0.5 * ((1 - target) ** 2 + (2 - target) ** 2))
    assert (result["entropy"], result["actor_loss"]) == approx((entropy, -(q + 2 * entropy)))
    assert float(agent.target_entropy(rows.mask)) == approx(wanted)


@pytest.mark.parametrize(("tuned", "wanted", "change"), [(True, 0.01, -0.1), (True, 0.69, 0.1), (False, 0.69, 0)])
def test_the_temperature_moves_towards_the_target_entropy_unless_it_is_fixed(tuned, wanted, change):
    agent = by_hand({"name": "sac", "actor_lr": 0.1, "tune_temperature": tuned, "target_entropy": wanted})
    set_outputs(agent.policy, [0, math.log(3)], [0.0, 0])
    agent.update(batch([0], [1], [0.5]))
    assert agent.log_alpha.item() == approx(change)


@pytest.mark.parametrize(("actions", "wanted"), [(Discrete(2), -1), (Discrete(2), 0.7), (UNIT, 0.7)])
def test_an_entropy_that_no_policy_has_is_refused(actions, wanted):
    with pytest.raises(rlframe.InputError, match=r"target_entropy.*0\.693"):
        by_hand({"name": "sac", "target_entropy": wanted}, actions)
