import json
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import rlframe
from models import textbook, toy_text, two_states
from rlframe import InputError, RunError
from rlframe.mdp import policy_gradient, softmax_policy
from rlframe.study import lab
from runs import cli, python

THETA = [[0.5, 0], [-0.5, 0]]
TRUE, UNDISCOUNTED = (0.437324, -0.894643), (0.493734, -1.106333)


@cache
def four_steps(**settings):
    names = "monte_carlo,td,episode_return"
    result = lab(two_states(), names, gamma=0.9, horizon=4, logits=THETA, critic_error=1, episodes=100_000, **settings)
    return result, {(one.estimator.to_config()["name"], one.critic): one for one in result.measurements}


def test_the_exact_values_are_those_of_enumerating_all_trajectories():
    result, _ = four_steps()
    assert result.expected_return == pytest.approx(2.448143)
    assert result.gradient[:, 0] == pytest.approx(TRUE, abs=1e-6)


@pytest.mark.parametrize("critic", ["exact", "wrong"])
@pytest.mark.parametrize("name", ["monte_carlo", "episode_return"])
def test_sampled_returns_give_an_unbiased_gradient_with_any_critic(name, critic):
    measured = four_steps()[1][name, critic]
    assert measured.mean_gradient[:, 0] == pytest.approx(TRUE, abs=0.02)
    assert not measured.gradient.biased


def test_without_the_weight_gamma_to_the_t_the_gradient_is_another():
    measured = four_steps(discount_gradient=False)[1]["monte_carlo", "exact"]
    assert measured.mean_gradient[:, 0] == pytest.approx(UNDISCOUNTED, abs=0.02)
    assert measured.gradient.biased
    assert measured.gradient.bias == pytest.approx(2**0.5 * np.linalg.norm(np.subtract(TRUE, UNDISCOUNTED)), abs=0.02)


def test_td_has_the_least_variance_but_a_wrong_critic_biases_it():
    _, measured = four_steps()
    td, monte_carlo, whole = (measured[name, "exact"].gradient for name in ("td", "monte_carlo", "episode_return"))
    assert td.variance < monte_carlo.variance < whole.variance
    assert not td.biased
    assert measured["td", "wrong"].gradient.biased


def test_a_wrong_baseline_biases_the_advantage_by_the_critics_error():
    _, measured = four_steps()
    exact, wrong = measured["monte_carlo", "exact"].advantage, measured["monte_carlo", "wrong"].advantage
    assert not exact.biased
    assert wrong.bias == pytest.approx(1, abs=0.02)
    assert wrong.variance == pytest.approx(exact.variance, rel=0.02)


def test_the_variance_is_that_of_enumerating_all_trajectories():
    mdp, second_moment = two_states(), 0
    policy, dynamics = softmax_policy(mdp, THETA), mdp.transitions.toarray().reshape(2, 2, 2)
    for later, actions in product(product((0, 1), repeat=3), product((0, 1), repeat=4)):
        states = (0, *later)
        chance = policy[states, actions].prod() * dynamics[states[:-1], actions[:-1], later].prod()
        gradient = np.zeros((2, 2))
        for t, (state, action) in enumerate(zip(states, actions, strict=True)):
            weight = 0.9 ** np.arange(4) @ mdp.rewards[states, actions]
            baseline = rlframe.mdp.finite_horizon_values(mdp, policy, 4 - t, 0.9)[state]
            gradient[state] += (weight - baseline) * (np.eye(2)[action] - policy[state])
        second_moment += chance * (gradient**2).sum()
    variance = second_moment - 2 * np.dot(TRUE, TRUE)
    assert four_steps()[1]["episode_return", "exact"].gradient.variance == pytest.approx(variance, rel=0.02)


def test_the_curve_over_lambda_runs_from_td_to_monte_carlo():
    result = lab(toy_text("FrozenLake-v1"), "td,monte_carlo,gae", episodes=500)
    td, monte_carlo, _ = result.measurements[3:]
    assert result.curves[1][0].gradient == pytest.approx(td.gradient)
    assert result.curves[1][-1].advantage == pytest.approx(monte_carlo.advantage)


@pytest.mark.parametrize("mdp", [two_states(), textbook("Gambler")], ids=["endless", "masked"])
def test_any_finite_mdp_will_do(mdp):
    result = lab(mdp, "td", gamma=0.8, episodes=2000)
    assert result.gradient == pytest.approx(policy_gradient(mdp, np.zeros(mdp.allowed.shape), 0.8))
    assert not result.measurements[0].gradient.biased
    assert not result.measurements[0].advantage.biased


def test_a_horizon_keeps_terminal_states_and_masks():
    mdp = textbook("Gambler")
    values = rlframe.mdp.finite_horizon_values(mdp, rlframe.mdp.uniform_policy(mdp), 3)
    assert lab(mdp, "td", gamma=1, horizon=3, episodes=2).expected_return == pytest.approx(mdp.start @ values)


class Scaled(rlframe.Estimator):
    """A third party's, with a known bias."""

    factor: float = rlframe.option(2, "Multiplies the TD error.")

    def estimate(self, rollout, gamma):
        error = rollout.td_error(gamma)
        return self.factor * error, error + rollout.value


def test_a_third_partys_estimator_is_measured_like_any_other():
    result = lab(two_states(), [Scaled()], gamma=0.5, episodes=5000)
    assert result.measurements[0].gradient.bias == pytest.approx(np.linalg.norm(result.gradient), rel=0.05)


def test_estimates_that_are_not_finite_are_an_error():
    with np.errstate(over="ignore"), pytest.raises(RunError, match="not finite"):
        lab(two_states(), [Scaled(factor=1.7e308)], gamma=0.5, episodes=10)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gamma": 1}, "gamma=1"),
        ({"episodes": 10**9}, "episodes: should be at most"),
        ({"horizon": 10**9}, "horizon: should be at most"),
        ({"logits": [[0, 0]]}, "logits"),
        ({"estimator": "td,gea"}, "did you mean 'gae'"),
        ({"critic_error": -1}, "critic_error"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        lab(two_states(), **settings)


def test_the_command_gives_the_numbers_and_a_plot():
    result = cli("lab", "env=FrozenLake-v1", "estimator=td,gae", "episodes=200", "--json")
    summary = json.loads(result.stdout)
    assert [one["estimator"]["name"] for one in summary["measurements"]] == ["td", "gae"] * 2
    assert Path(summary["plot"]).read_bytes().startswith(b"\x89PNG")


PLUGIN = """
import rlframe

@rlframe.register
class Greedy(rlframe.Estimator):
    def estimate(self, rollout, gamma):
        return rollout.reward, rollout.reward
"""


def test_the_command_tabulates_a_plugin_on_a_model_file():
    Path("mine.py").write_text(PLUGIN)
    two_states().save("model.npz")
    arguments = "mdp=model.npz", "estimator=[greedy, {name: n_step, n: 2}]", "gamma=0.5", "episodes=200"
    result = python("-m", "rlframe", "lab", *arguments, "--plugin", "mine.py", "--plot", "lab.svg")
    rows = [line.split()[:2] for line in result.stdout.splitlines()[-2:]]
    assert rows == [["wrong", "greedy"], ["wrong", "n_step(n=2)"]], result.stderr
    assert Path("lab.svg").exists()


@pytest.mark.parametrize(("env", "message"), [("CartPole-v1", "has no model"), ("rlframe/Tiger-v0", "not a POMDP")])
def test_the_command_refuses_an_env_without_a_finite_mdp(env, message):
    result = cli("lab", f"env={env}")
    assert (result.exit_code, message in result.stderr) == (2, True)
