import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose

import rlframe
from classical import copies, learner, teach, trained, transition
from rlframe.mdp import ModelEnv, ModelVectorEnv, evaluate_policy, uniform_policy
from rlframe.wiring.config import load_config
from runs import Crash, CrashAfter, assert_same_run

ESTIMATORS = ["monte_carlo", "td", {"name": "n_step", "n": 2}, {"name": "gae", "lam": 0.5}, "vtrace", "episode_return"]
OFF_POLICY = {"policy": [1], "behaviour": [[0.5, 0.5]], "gamma": 1, "lr": None}


def prediction(**options):
    return {"name": "prediction"} | options


@pytest.mark.parametrize(("first_visit", "value"), [(True, 2), (False, 1.5)])
def test_first_visit_and_every_visit_differ(first_visit, value):
    agent = learner("prediction", gamma=1, lr=None, first_visit=first_visit)
    assert teach(agent, (0, 0, 1, 0), (0, 0, 1, 0, "terminated")).weights[0] == value


def test_td_learns_at_every_step():
    agent = learner("prediction", estimator="td", gamma=0.5, lr=0.5)
    assert teach(agent, (0, 0, 4, 1), (1, 0, 0, 0)).weights[:2].tolist() == [2, 0.5]


@pytest.mark.parametrize(("importance", "value"), [("ordinary", (4 * 3 + 2 * 6 + 0) / 3), ("weighted", 24 / 6)])
def test_importance_sampling_divides_by_the_episodes_or_by_their_weights(importance, value):
    steps = (0, 1, 1, 1), (1, 1, 2, 2, "terminated"), (0, 1, 6, 2, "terminated"), (0, 0, 9, 2, "terminated")
    assert teach(learner("prediction", importance=importance, **OFF_POLICY), *steps).weights[0] == pytest.approx(value)


def test_only_the_steps_that_a_target_depends_on_are_weighted():
    agent = learner("prediction", estimator={"name": "n_step", "n": 2}, importance="ordinary", **OFF_POLICY)
    assert teach(agent, (0, 1, 1, 1), (1, 1, 1, 2), (2, 0, 1, 3, "terminated")).weights.tolist() == [8, 0, 0, 0]


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=str)
def test_every_estimator_finds_the_random_walks_values(estimator):
    run, agent = trained(copies("RandomWalk", 64), prediction(estimator=estimator, gamma=1), 64_000, log_every=6400)
    assert_allclose(agent.weights[1:6], np.arange(1, 6) / 6, atol=0.06)
    assert run.metrics[-1]["value_error"] < min(0.05, run.metrics[0]["value_error"])


@pytest.mark.parametrize(
    "options",
    [
        {"lr": None},
        {"lr": None, "importance": "ordinary", "first_visit": True},
        {"estimator": "td"},
        {"estimator": {"name": "n_step", "n": 2}},
        {"estimator": {"name": "vtrace", "max_rho": 2}, "importance": "estimator"},
    ],
    ids=str,
)
def test_off_policy_values_are_the_targets_and_not_the_behaviours(options):
    moves = [[[0.3, 0.3, 0.4], [0, 0.6, 0.4]], [[0.5, 0, 0.5], [0.2, 0.2, 0.6]], [[0, 0, 1]] * 2]
    mdp = rlframe.FiniteMDP(moves, [[1, 0], [-1, 1], [0, 0]], start=0)
    target = [[0.2, 0.8]] * 3
    exact, behaviour = (evaluate_policy(mdp, policy, 0.9).v for policy in (target, uniform_policy(mdp)))
    config = {"agent": prediction(policy=target, behaviour="uniform", gamma=0.9, **options), "steps": 100_000}
    run = rlframe.train(config, {"log_every": 10**5}, env=lambda: ModelVectorEnv(mdp, 500), progress=False)
    assert np.abs(exact - behaviour).max() > 0.5
    assert_allclose(rlframe.load_policy(run).agent.weights, exact, atol=0.12)


def test_the_error_is_the_root_mean_square_over_the_states_between_the_exits():
    run, _ = trained("rlframe/RandomWalk-v0", prediction(gamma=1, lr=0, initial_value=0.5), 100)
    assert run.metrics[-1]["value_error"] == pytest.approx(np.sqrt(1 / 18))


def test_the_exact_values_respect_masks_that_only_the_env_knows():
    class Masked(gym.Wrapper):
        def reset(self, **arguments):
            return self.env.reset(**arguments)[0], {"action_mask": [0, 1]}

        def step(self, action):
            return *self.env.step(action)[:4], {"action_mask": [0, 1]}

    mdp = rlframe.FiniteMDP([[[0, 1]] * 2] * 2, [[5, 2], [0, 0]], start=0)
    run = rlframe.train({"agent": prediction(lr=1), "steps": 5}, env=lambda: Masked(ModelEnv(mdp)))
    assert (run.metrics[-1]["value_error"], rlframe.load_policy(run)(0)) == (pytest.approx(0), 1)


def test_bairds_expected_update_is_the_known_first_sweep():
    spec = load_config(rlframe.RunConfig, "prediction-baird").agent.to_config()
    agent = learner(spec.pop("name"), 7, num_envs=7, **spec | {"independent": True})
    start = agent.weights[:8].copy()
    agent.observe(transition(np.arange(7), 1, 0, 6, env=np.arange(7)))
    # Each state is as likely as another, and the solid action is taken one time in seven.
    expected = start + (agent.weights.reshape(7, 8) - start).mean(axis=0) / 7
    assert_allclose(expected, [1.025371] * 6 + [9.999829, 1.075771], atol=1e-6)


def test_bairds_error_starts_at_the_known_figure_and_diverges():
    assert rlframe.train("prediction-baird", ["agent.lr=0", "steps=9"]).metrics[0]["value_error"] == pytest.approx(
        5.318432
    )
    assert rlframe.train("prediction-baird").metrics[-1]["value_error"] > 100


def test_a_trained_policy_is_evaluated_from_its_run_and_travels_with_the_result():
    planned, _ = trained("FrozenLake-v1", "planner", 1)
    with pytest.raises(rlframe.InputError, match=r"agent\.policy: .* other spaces"):
        trained("Taxi-v4", prediction(policy=str(planned.path)), 10)
    run, _ = trained("FrozenLake-v1", prediction(policy=str(planned.path), estimator="td"), 50)
    actions = list(map(rlframe.load_policy(planned), range(16)))
    planned.path.rename("gone")
    assert list(map(rlframe.load_policy(run), range(16))) == actions
    assert "value_error" in run.metrics[-1]


@pytest.mark.parametrize("features", ["tiles", {"name": "fourier", "order": 1}])
def test_a_policy_on_continuous_states_is_evaluated_on_features(features):
    driver, _ = trained("MountainCar-v0", "linear_sarsa", 2)
    options = {"policy": str(driver.path), "features": features, "gamma": 0.5, "lr": 0.5}
    run, agent = trained("MountainCar-v0", prediction(**options), 1000)
    assert agent.value(np.array([[-0.6, 0]], np.float32)) == pytest.approx(-2, abs=0.1)
    assert "value_error" not in run.metrics[-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"policy": [0, 1]}, "agent.policy: has 2 entries; give one for all states, or 4"),
        ({"policy": [2]}, "actions from 0 to 1"),
        ({"behaviour": [[0.5, 0.6]]}, "agent.behaviour: row 0 should be 2 probabilities"),
        ({"behaviour": [0]}, "a chance to every action"),
        ({"policy": "unifrom"}, "there is no policy at"),
        ({"behaviour": "uniform", "importance": "estimator"}, "ignores the behaviour"),
        ({"features": "tiles", "lr": None}, "takes one_hot features"),
        ({"initial_weights": [1]}, "should have 4 numbers"),
    ],
)
def test_what_cannot_work_is_refused(options, message):
    with pytest.raises(rlframe.InputError, match=message):
        learner("prediction", **options)


def test_a_trained_policy_takes_its_best_allowed_action():
    @rlframe.register
    class Highest(rlframe.AgentSpec):
        def build(self, context):
            return HighestAgent()

    class HighestAgent(rlframe.Agent):
        """Like a network, it remembers no mask."""

        def act(self, obs, *, explore, mask=None):
            return np.where(True if mask is None else mask, np.tile(np.arange(4), (len(obs), 1)), -1).argmax(axis=1)

        def observe(self, transition):
            pass

    def env():
        steps = [(0, action, 1, action, 1) for action in range(3)] + [(1, action, 1, 0, 1) for action in range(4)]
        return ModelEnv(rlframe.FiniteMDP.from_dynamics(steps, start=0))

    source = rlframe.train({"agent": "highest", "steps": 1}, env=env)
    run = rlframe.train({"agent": prediction(policy=str(source.path), lr=None), "steps": 30}, env=env)
    assert rlframe.load_policy(run).agent.weights[0] == 2
    assert run.metrics[-1]["value_error"] == pytest.approx(0)
    assert run.evaluation.returns == source.evaluation.returns == [2] * 10


def test_a_run_on_another_runs_random_policy_resumes_exactly():
    source = rlframe.train({"env": "Taxi-v4", "agent": prediction(), "steps": 200, "eval": {"episodes": 0}})
    config = {"env": "Taxi-v4", "agent": prediction(policy=str(source.path)), "steps": 600, "log_every": 100}
    config |= {"eval": {"episodes": 0}, "checkpoint_every": 100}
    with pytest.raises(Crash):
        rlframe.train(config | {"out": "broken"}, hooks=[CrashAfter(300)])
    assert_same_run(rlframe.resume("broken").path, rlframe.train(config).path)


def test_probabilities_outside_a_row_get_one_plain_message():
    with pytest.raises(rlframe.InputError) as raised:
        rlframe.build("agent", prediction(policy=[0.5, 0.5]))
    ((path, message),) = raised.value.problems
    assert (path, "[[0.5,0.5]]" in message) == ("policy", True)
