from types import SimpleNamespace

import numpy as np

import rlframe
from on_policy import step


def filled(*steps):
    buffer = rlframe.build("buffer", "rollout").build(SimpleNamespace(num_envs=2))
    for one in steps:
        buffer.add(one)
    return buffer


def test_each_column_is_one_env_in_order():
    buffer = filled(step([0, 1], [1, 10]), step([0, 1], [2, 20], truncated=[0, 1]))
    assert len(buffer) == 4
    drained = buffer.drain(2)
    assert drained.reward.tolist() == [[1, 10], [2, 20]]
    assert drained.truncated.tolist() == [[False, False], [False, True]]
    assert len(buffer) == 0


def test_where_envs_took_unequal_steps_no_trace_runs_from_one_into_another():
    drained = filled(step([0, 1], [1, 10]), step([1], 20), step([1], 30), step([1], 40), step([1], 50)).drain(3)
    assert drained.reward.T.tolist() == [[1, 10, 20], [30, 40, 50]]
    assert drained.truncated.T.tolist() == [[True, False, False], [False] * 3]


def test_a_lost_episode_is_truncated_at_its_newest_step():
    first = step([0, 1])
    buffer = filled(first)
    buffer.truncate(np.array([1]))
    buffer.add(step([0, 1]))
    assert buffer.drain(2).truncated.tolist() == [[False, True], [False, False]]
    assert not first.truncated.any()


def test_a_half_full_rollout_survives_a_resume():
    buffer = filled()
    buffer.load_state_dict(filled(step([0, 1], [1, 10])).state_dict())
    buffer.add(step([0, 1], [2, 20]))
    assert buffer.drain(2).reward.tolist() == [[1, 10], [2, 20]]


def test_steps_of_unlike_types_and_layouts_keep_their_values():
    buffer, flags = filled(), np.zeros(2, bool)
    observations = np.arange(12, dtype=np.float32).reshape(2, 3, 2)
    actions = [np.array([1, 2]), np.array([0.5, 1.5])]
    for obs, action in zip(observations, actions, strict=True):
        buffer.add(rlframe.Transition(obs.T, action, np.ones(2), obs.T.copy(), flags, flags, np.arange(2)))
    steps = buffer.drain(2)
    assert steps.obs.tolist() == steps.next_obs.tolist() == observations.swapaxes(1, 2).tolist()
    assert steps.action.tolist() == [[1, 2], [0.5, 1.5]]
