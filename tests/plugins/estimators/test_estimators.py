from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlframe
from rlframe import InputError, Rollout

NAMES = ["monte_carlo", "td", "n_step", "gae", "vtrace", "episode_return"]
units = st.floats(0, 1)


def estimate(rollout, gamma, name, **options):
    return np.array(rlframe.build("estimator", {"name": name, **options}).estimate(rollout, gamma))


def column(reward, value=0, next_value=0, terminated=False, truncated=False):
    fields = np.broadcast_arrays(reward, value, next_value, np.bool(terminated), np.bool(truncated))
    names = "reward", "value", "next_value", "terminated", "truncated"
    return Rollout(**{name: np.array(field).reshape(-1, 1) for name, field in zip(names, fields, strict=True)})


@st.composite
def rollouts(draw):
    """Within an episode, a step's next value is the value of the next step."""
    shape, rng = (draw(st.integers(1, 12)), draw(st.integers(1, 3))), np.random.default_rng(draw(st.integers(0, 2**32)))
    terminated, truncated = rng.random((2, *shape)) < draw(st.sampled_from([0, 0.15, 0.6]))
    reward, value, final, log_ratio = rng.normal(size=(4, *shape))
    rollout = Rollout(reward=reward, value=value, next_value=final, terminated=terminated, truncated=truncated)
    return replace(rollout, next_value=np.where(rollout.continues, np.roll(value, -1, 0), final), log_ratio=log_ratio)


def rest_of_episode(rollout, t, n):
    last = t
    while last + 1 < len(rollout.reward) and not (rollout.terminated[last, n] or rollout.truncated[last, n]):
        last += 1
    return range(t, last + 1)


def n_step_return(rollout, gamma, t, n, length):
    window = rest_of_episode(rollout, t, n)[:length]
    tail = 0 if rollout.terminated[window[-1], n] else rollout.next_value[window[-1], n]
    return sum(gamma**k * rollout.reward[row, n] for k, row in enumerate(window)) + gamma ** len(window) * tail


@given(rollouts(), units)
def test_gae_runs_from_td_to_monte_carlo(rollout, gamma):
    for lam, name in (0, "td"), (1, "monte_carlo"):
        assert estimate(rollout, gamma, "gae", lam=lam) == pytest.approx(estimate(rollout, gamma, name))


@given(rollouts(), units)
def test_n_step_runs_from_td_to_monte_carlo(rollout, gamma):
    for n, name in (1, "td"), (10**9, "monte_carlo"):
        assert estimate(rollout, gamma, "n_step", n=n) == pytest.approx(estimate(rollout, gamma, name))


@given(rollouts(), units, st.integers(1, 6))
def test_n_step_is_its_definition(rollout, gamma, length):
    advantage, target = estimate(rollout, gamma, "n_step", n=length)
    for t, n in np.ndindex(target.shape):
        assert target[t, n] == pytest.approx(n_step_return(rollout, gamma, t, n, length))
    assert advantage == pytest.approx(target - rollout.value)


@given(rollouts(), units, units)
def test_the_target_of_gae_is_a_geometric_mixture_of_n_step_returns(rollout, gamma, lam):
    returns = [estimate(rollout, gamma, "n_step", n=n)[1] for n in range(1, 13)]
    mixture = sum((1 - lam) * lam**k * one for k, one in enumerate(returns)) + lam**12 * returns[-1]
    assert estimate(rollout, gamma, "gae", lam=lam)[1] == pytest.approx(mixture)


@given(rollouts(), units, units)
def test_vtrace_on_the_policys_own_steps_is_gae(rollout, gamma, lam):
    own = replace(rollout, log_ratio=None)
    assert estimate(own, gamma, "vtrace", lam=lam) == pytest.approx(estimate(own, gamma, "gae", lam=lam))


@given(rollouts(), units, st.floats(0.5, 3), st.floats(0.5, 3))
def test_vtrace_is_its_definition(rollout, gamma, max_rho, max_c):
    advantage, target = estimate(rollout, gamma, "vtrace", max_rho=max_rho, max_c=max_c)
    rho, c = (np.minimum(np.exp(rollout.log_ratio), limit) for limit in (max_rho, max_c))
    for t, n in np.ndindex(target.shape):
        rows = rest_of_episode(rollout, t, n)
        terms = [gamma ** (k - t) * c[t:k, n].prod() * rho[k, n] * rollout.td_error(gamma)[k, n] for k in rows]
        assert target[t, n] == pytest.approx(rollout.value[t, n] + sum(terms))
        after = target[t + 1, n] if len(rows) > 1 else rollout.bootstrap[t, n]
        assert advantage[t, n] == pytest.approx(
            rho[t, n] * (rollout.reward[t, n] + gamma * after - rollout.value[t, n])
        )


def test_vtrace_takes_ratios_of_zero_and_infinity():
    rollout = replace(column([1.0, 2.0]), log_ratio=np.array([[1e4], [-np.inf]]))
    assert estimate(rollout, 1, "vtrace")[0].ravel().tolist() == [1, 0]


def test_episode_return_gives_each_step_the_return_from_its_episodes_start():
    advantage, target = estimate(column([1, 2, 4, 8, 8], terminated=[0, 0, 1, 0, 1]), 0.5, "episode_return")
    assert advantage.ravel().tolist() == [3, 3, 3, 12, 12]
    assert target.ravel().tolist() == [3, 4, 4, 12, 8]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("terminated", "truncated", "target"), [(0, 1, 10), (1, 0, 1), (1, 1, 1), (0, 0, 10)])
def test_only_termination_zeroes_the_bootstrap(name, terminated, truncated, target):
    assert estimate(column(1, 0, 10, terminated, truncated), 0.9, name)[1].item() == pytest.approx(target)


@pytest.mark.parametrize("name", NAMES)
def test_no_trace_runs_through_a_truncation(name):
    assert estimate(column([1, 100], truncated=[1, 0]), 1, name)[0, 0].item() == 1


@pytest.mark.parametrize("name", NAMES)
def test_integer_rewards_do_not_round_the_returns(name):
    assert estimate(column(1, 0, 0.5), 0.9, name)[1].item() == pytest.approx(1.45)


@pytest.mark.parametrize("name", NAMES)
def test_the_value_after_termination_is_never_read(name):
    assert estimate(column(1, 0, np.nan, terminated=True), 0.9, name).ravel().tolist() == [1, 1]


def test_a_short_window_bootstraps_with_its_own_discount():
    rollout = column([1, 1, 100], next_value=[0, 8, 0], truncated=[0, 1, 0])
    assert estimate(rollout, 0.5, "n_step", n=3)[1, 0].item() == 3.5


@pytest.mark.parametrize(("name", "key", "value"), [("gae", "lam", 95), ("n_step", "n", 0), ("vtrace", "max_c", 0)])
def test_nonsense_is_refused_by_its_key(name, key, value):
    with pytest.raises(InputError, match=f"^{key}: "):
        rlframe.build("estimator", {"name": name, key: value})


@pytest.mark.parametrize("result", [lambda reward: reward, lambda reward: None, lambda reward: (reward, reward[:, 0])])
def test_a_result_that_is_no_pair_of_arrays_is_explained(result):
    @rlframe.register
    class Lone(rlframe.Estimator):
        def estimate(self, rollout, gamma):
            return result(rollout.reward)

    message = r"Lone.estimate should return \(advantage, target\)"
    with pytest.raises(rlframe.RunError, match=message):
        Lone().checked_estimate(column([1, 2, 3]), 0.9)
    with pytest.raises(rlframe.RunError, match=message):
        rlframe.train({"env": "FrozenLake-v1", "agent": {"name": "prediction", "estimator": "lone"}})


def test_a_huge_n_takes_no_more_passes_than_the_longest_episode_has_steps(monkeypatch):
    rollout, copy = column(np.ones(300), terminated=np.arange(300) % 5 == 4), Mock(wraps=np.copyto)
    monkeypatch.setattr(np, "copyto", copy)
    assert estimate(rollout, 1, "n_step", n=10**6)[1, :, 0].tolist() == [5, 4, 3, 2, 1] * 60
    assert copy.call_count == 4
