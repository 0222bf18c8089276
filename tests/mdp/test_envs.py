from collections import Counter

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose

from models import textbook, two_states
from rlframe import FiniteMDP, InputError, solve
from rlframe.mdp import POMDP, BeliefObservation, MarkovChain, ModelEnv, ModelVectorEnv

NOISY = [(0, 0, 1, 4, 0.2), (0, 0, 0, 7, 0), (0, 0, 1, 8, 0.5), (0, 0, 0, -1, 0.3), (1, 1, 1, 0, 1)]


def test_single_and_vector_envs_draw_each_outcome_with_its_own_reward():
    mdp = FiniteMDP.from_dynamics(NOISY, start=0)
    env, envs, single = ModelEnv(mdp), ModelVectorEnv(mdp, 5000), Counter()
    env.reset(seed=0)
    envs.reset(seed=0)
    for _ in range(5000):
        single[env.step(0)[:3]] += 1
        env.reset()
    _, reward, terminated, _, info = envs.step(np.zeros(5000, int))
    for counts in (single, Counter(zip(info["final_obs"], reward, terminated, strict=True))):
        shares = {outcome: count / 5000 for outcome, count in counts.items()}
        assert shares == pytest.approx({(1, 4, True): 0.2, (1, 8, True): 0.5, (0, -1, False): 0.3}, abs=0.03)


def test_an_ended_row_gives_its_final_observation_and_mask_beside_the_new_ones():
    envs = ModelVectorEnv(FiniteMDP.from_dynamics(NOISY, start=0), 50, time_limit=1)
    envs.reset(seed=0)
    obs, _, terminated, truncated, info = envs.step(np.zeros(50, int))
    assert truncated.all()
    assert not obs.any()
    assert (info["final_obs"] == terminated).all()
    assert (info["action_mask"] == [1, 0]).all()
    assert (info["final_info"]["action_mask"][:, 1] == terminated).all()


def test_the_optimal_policy_earns_its_value_in_the_vector_env():
    mdp = textbook("Gambler")
    envs, solution, returns = ModelVectorEnv(mdp, 20_000), solve(mdp, gamma=1), np.zeros(20_000)
    obs, playing = envs.reset(seed=0)[0], np.ones(20_000, bool)
    while playing.any():
        obs, reward, terminated, _, _ = envs.step(solution.policy[obs])
        returns += reward * playing
        playing &= ~terminated
    assert returns.mean() == pytest.approx(mdp.start @ solution.v, abs=0.015)


@pytest.mark.parametrize("action", [1, 2, -1])
def test_an_action_that_is_not_allowed_raises_and_moves_nothing(action):
    mdp = FiniteMDP.from_dynamics(NOISY, start=0)
    for env, actions in ((ModelEnv(mdp), action), (ModelVectorEnv(mdp, 9), [0] * 8 + [action])):
        with pytest.raises(RuntimeError, match="reset"):
            env.step(actions)
        env.reset(seed=0)
        with pytest.raises(ValueError, match=f"action {action} is not allowed in state 0"):
            env.step(actions)
        assert not np.any(env.state)


def test_a_chain_runs_as_an_env():
    env = ModelEnv(MarkovChain([[0, 1], [1, 0]], start=0))
    env.reset()
    assert [env.step(0)[0] for _ in range(3)] == [1, 0, 1]


def test_the_belief_update_predicts_and_then_weighs():
    pomdp = POMDP(two_states().transitions, [0, 1], [[1, 0], [0.4, 0.6]])
    assert_allclose(pomdp.update_belief([0.5, 0.5], 1, 0), np.array([0.2, 0.8 * 0.4]) / 0.52)
    with pytest.raises(InputError, match="cannot follow"):
        textbook("Tiger", accuracy=1).update_belief([1, 0], 0, 1)
    with pytest.raises(InputError, match="action 0, next state 1 sum to 2"):
        POMDP(two_states().transitions, [0, 1], [[1, 0], [1, 1]])


def test_endlessly_many_beliefs_are_refused():
    with pytest.raises(InputError, match="more than 100 beliefs"):
        POMDP(two_states().transitions, [0, 1], [[0.9, 0.1], [0.4, 0.6]]).belief_mdp(max_beliefs=100)


def test_a_pomdp_env_shows_observations_not_states():
    envs = ModelVectorEnv(textbook("Tiger"), 10_000)
    assert (envs.reset(seed=0)[0] == 2).all()
    assert (envs.step(np.zeros(10_000, int))[0] == envs.state).mean() == pytest.approx(0.85, abs=0.015)


def test_the_wrapper_observes_beliefs_and_saves_them():
    env, other = (BeliefObservation(gymnasium.make("rlframe_plugins.envs:rlframe/Tiger-v0")) for _ in range(2))
    assert env.reset(seed=0)[0].tolist() == [0.5, 0.5]
    assert_allclose(sorted(env.step(0)[0]), [0.15, 0.85], rtol=1e-6)
    other.load_state_dict(env.state_dict())
    assert other.belief.max() == pytest.approx(0.85)
    assert env.step(1)[0].tolist() == [0.5, 0.5]


def test_that_the_episode_goes_on_is_evidence():
    env = BeliefObservation(ModelEnv(POMDP([[0.9, 0.1], [0, 1]], [1, 0], [[1], [1]], start=0)))
    env.reset(seed=0)
    belief, _, terminated, _, _ = env.step(0)
    assert belief.tolist() == [not terminated, terminated]
