import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlframe
from replaying import made, step

EVENTS = st.lists(st.tuples(st.integers(0, 1), st.sampled_from(["", "", "", "terminated", "truncated"])), min_size=1)


@pytest.mark.parametrize("name", ["replay", "prioritized"])
@given(events=EVENTS, capacity=st.integers(1, 12), length=st.integers(1, 6))
def test_a_sequence_is_the_steps_that_followed_in_one_episode(name, events, capacity, length):
    buffer, history, place = made("buffer", {"name": name, "capacity": capacity}, num_envs=2), [], [0, 1000]
    for number, (env, end) in enumerate(events):
        history.append(one := step(place[env], number, env=env, number=number, **({end: True} if end else {})))
        place[env] += 10 if end else 1
        buffer.add(one)
    steps, valid, weight, slot = buffer.sequences(8, length)
    assert (valid.shape, weight.shape, steps.obs.shape) == ((length, 8), (8,), (length, 8, 1))
    for column in range(8):
        first = int(steps.extras["number"][0, column])
        assert first >= len(events) - capacity
        assert slot[column] == first % capacity
        later = [number for number in range(first, len(events)) if events[number][0] == events[first][0]]
        last = next((index for index, number in enumerate(later) if events[number][1]), len(later) - 1)
        assert valid[:, column].tolist() == [t <= last for t in range(length)]
        for t in range(length):
            wanted = history[later[min(t, last)]]
            for field in "obs", "next_obs", "reward", "terminated":
                assert getattr(steps, field)[t, column].tolist() == getattr(wanted, field)[0].tolist()
            assert steps.truncated[t, column] == (t >= last and not wanted.terminated[0])


def test_an_estimator_takes_sequences_as_they_come():
    buffer = made("buffer", "replay")
    for time in range(3):
        buffer.add(step(time, 1.0, terminated=time == 2))
    steps = buffer.sequences(50, 4).steps
    zeros, ends = np.zeros((4, 50)), {"terminated": steps.terminated, "truncated": steps.truncated}
    rollout = rlframe.Rollout(reward=steps.reward, value=zeros, next_value=zeros, **ends)
    assert (
        rlframe.build("estimator", "monte_carlo").estimate(rollout, 1)[1][0].tolist()
        == (3 - steps.obs[0, :, 0]).tolist()
    )


def test_a_buffer_without_sequences_says_so():
    class Plain(rlframe.ReplayBuffer):
        add = __len__ = truncate = sample = None

    with pytest.raises(rlframe.InputError, match="Plain gives no sequences; use replay or prioritized"):
        Plain().sequences(1, 1)
