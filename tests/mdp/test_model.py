from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose
from scipy import sparse

from models import random_arrays, textbook, toy_text
from rlframe import FiniteMDP, InputError, solve
from rlframe.mdp import POMDP, MarkovChain, MarkovRewardProcess, evaluate_policy, load_model

P = np.array([[[0.5, 0.5], [0, 1]], [[1, 0], [0.25, 0.75]]])
R = np.array([[[2, 4], [np.nan, 1]], [[-1, 9], [4, 0]]])


@pytest.mark.parametrize("transitions", [P, P.tolist(), P.reshape(4, 2), sparse.coo_matrix(P.reshape(4, 2))])
@pytest.mark.parametrize(
    ("rewards", "expected"),
    [
        ([1, 2], [[1, 1], [2, 2]]),
        ([[1, 2], [3, 4]], [[1, 2], [3, 4]]),
        (R, [[3, 1], [-1, 1]]),
        (sparse.csr_array(R.reshape(4, 2)), [[3, 1], [-1, 1]]),
    ],
)
def test_every_form_gives_the_same_model(transitions, rewards, expected):
    mdp = FiniteMDP(transitions, rewards)
    assert (mdp.transitions.toarray() == P.reshape(4, 2)).all()
    assert mdp.rewards.tolist() == expected


def test_four_argument_dynamics_are_summed_over_rewards():
    mdp = FiniteMDP.from_dynamics([(0, 1, 1, 4, 0.25), (1, 0, 1, 0, 1), (0, 1, 1, 8, 0.5), (0, 1, 0, 0, 0.25)])
    assert mdp.transitions.toarray()[1].tolist() == [0.25, 0.75]
    assert mdp.rewards[0, 1] == 5
    assert mdp.allowed.tolist() == [[False, True], [True, False]]
    assert mdp.terminal.tolist() == [False, True]


def test_a_large_sparse_model_is_shared_not_copied():
    transitions, rewards = random_arrays(500)
    assert np.shares_memory(FiniteMDP(transitions, rewards).transitions.data, transitions.data)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_rows_that_sum_to_one_up_to_rounding_are_accepted(dtype):
    mdp = FiniteMDP(np.full((10, 1, 10), 0.1, dtype), np.ones(10))
    assert_allclose(solve(mdp, gamma=0.999).v, 1000, rtol=0, atol=1e-6)


def with_row(row):
    transitions = np.full((3, 2, 3), 1 / 3)
    transitions[2, 1] = row
    return transitions


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"transitions": with_row([0.45, 0.9, 0.45])}, "state 2, action 1 sum to 1.8"),
        ({"transitions": with_row([-0.5, 1, 0.5])}, "state 2, action 1 leads to state 0 with the probability -0.5"),
        ({"transitions": with_row([np.nan, 1, 0])}, "state 2, action 1"),
        ({"transitions": with_row(0)}, "`allowed`"),
        ({"transitions": np.full((2, 3, 3), 1 / 3)}, "swap the first two axes"),
        ({"transitions": [[1], [0, 1]]}, "differ in length"),
        ({"transitions": sparse.csr_array(([1.0], [7], [0, 1]), (1, 1))}, "not a valid sparse matrix"),
        ({"rewards": [[0, 0], [0, np.inf], [0, 0]]}, "state 1, action 1 pays inf"),
        ({"rewards": [0, 0]}, "rewards: should have the shape"),
        ({"rewards": ["a", "b", "c"]}, "real numbers"),
        ({"allowed": [[1, 1], [0, 0], [1, 0]]}, "state 1 has no action"),
        ({"start": [0.5, 0.1, 0.1]}, "start: the probabilities sum to 0.7"),
        ({"start": 3}, "from 0 to 2"),
    ],
)
def test_a_bad_model_is_refused_with_the_place_at_fault(arguments, message):
    with pytest.raises(InputError, match=message):
        FiniteMDP(**{"transitions": with_row(1 / 3), "rewards": np.zeros(3)} | arguments)


def test_chains_and_reward_processes_need_no_policy():
    process = MarkovRewardProcess([[0.5, 0.5], [0, 1]], [[1, 3], [0, 0]])
    assert evaluate_policy(process, None, 1).v.tolist() == [4, 0]
    with pytest.raises(InputError, match="FiniteMDP"):
        MarkovChain(P)


class Table(gymnasium.Env):
    observation_space, action_space = spaces.Discrete(2, start=5), spaces.Discrete(2, start=-1)

    def __init__(self, last=(1.0, 5, 1, True)):
        self.P = {5: {-1: [(0.5, 6, 2, False), (0.5, 6, 4, True)]}, 6: {-1: [(1.0, 6, 0, False)], 0: [last]}}


def test_from_env_honours_offsets_missing_actions_and_each_transitions_flag():
    mdp = FiniteMDP.from_env(Table())
    assert mdp.allowed.tolist() == [[True, False], [True, True], [True, True]]
    assert mdp.terminal.tolist() == [False, False, True]
    assert solve(mdp, gamma=1).v.tolist() == [3.5, 1, 0]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gymnasium.make("Blackjack-v1"), "Blackjack-v1 has no model"),
        (lambda: gymnasium.make("Taxi-v4", fickle_passenger=True), "fickle_passenger"),
        (lambda: gymnasium.wrappers.ClipReward(gymnasium.make("FrozenLake-v1"), 0, 0.5), "ClipReward"),
        (lambda: gymnasium.make("rlframe_plugins.envs:rlframe/Tiger-v0"), "POMDP"),
        (lambda: Table((1.0, 7, 0, False)), "state 1, action 1 leads outside"),
        (lambda: Table((1.0, 5, 0)), "cannot be read"),
        (lambda: "Taxi-v4", "not from a str"),
    ],
)
def test_from_env_refuses_an_env_without_a_true_model(make, message):
    with pytest.raises(InputError, match=message):
        FiniteMDP.from_env(make())


@pytest.mark.parametrize(
    "make", [lambda: textbook("Gambler"), lambda: toy_text("CliffWalkingSlippery-v1"), lambda: FiniteMDP(P, [1, 2])]
)
def test_a_saved_model_comes_back_whole(make):
    mdp = make()
    mdp.save("model")
    loaded = FiniteMDP.load("model")
    assert (loaded.transitions != mdp.transitions).nnz == 0
    assert np.array_equal(loaded.outcomes[1], mdp.outcomes[1])
    for name in ("rewards", "allowed", "start"):
        assert_allclose(getattr(loaded, name), getattr(mdp, name), rtol=1e-15)


def test_a_file_of_dense_arrays_is_a_model_and_with_emissions_a_pomdp():
    np.savez("mdp.npz", transitions=P, rewards=R)
    textbook("Tiger").save("tiger.npz")
    assert FiniteMDP.load("mdp.npz").rewards.tolist() == [[3, 1], [-1, 1]]
    assert POMDP.load("tiger.npz").emissions[0, 0, 0] == 0.85


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda: None, "there is no file"),
        (lambda: Path("m.npz").write_text("hello"), "cannot be read"),
        (lambda: np.savez("m.npz", transitions=np.array([{}]), rewards=[0]), "cannot be read"),
        (lambda: np.savez("m.npz", transitions=P, reward=R), "did you mean 'rewards'"),
        (lambda: np.savez("m.npz", rewards=[0]), "needs `transitions`"),
        (lambda: np.savez("m.npz", data=[1], indices=[9], indptr=[0, 1], shape=[1, 1], rewards=[0]), "not a valid"),
    ],
)
def test_a_bad_file_is_refused(write, message):
    write()
    with pytest.raises(InputError, match=message):
        load_model("m.npz")


def test_a_pomdp_without_observations_is_refused():
    with pytest.raises(InputError, match="emissions: should have the shape"):
        POMDP([[[1.0]]], [0.0], np.ones((1, 0)))
