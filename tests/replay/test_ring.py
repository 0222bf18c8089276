import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from hypothesis import given
from hypothesis import strategies as st

import rlframe
from replaying import made, snapshot, step
from rlframe import machine
from rlframe.testing.verdict import leaves
from runs import cli

both = pytest.mark.parametrize("name", ["replay", "prioritized"])
ATARI = Box(0, 255, (4, 84, 84), np.uint8)
EYE = Box(0, 255, (32, 32), np.uint8)
CAMERA = Dict(angles=Box(-1, 1, (3,)), left=EYE, mode=Discrete(3), right=EYE)


def windows(buffer, gamma):
    """For each observation that is drawn: the reward, the discount and the successor."""
    s = buffer.sample(200, gamma)
    return {
        int(row[0]): tuple(row[1:]) for row in zip(s.obs[:, 0], s.reward, s.discount, s.next_obs[:, 0], strict=True)
    }


def arrays(buffer):
    return [leaf for _, leaf in leaves(buffer.state_dict()) if isinstance(leaf, np.ndarray)]


@both
@pytest.mark.parametrize(("terminated", "truncated", "target"), [(False, True, 10), (True, False, 1), (True, True, 1)])
def test_only_termination_ends_the_bootstrap(name, terminated, truncated, target):
    buffer = made("buffer", name)
    buffer.add(step(0, 1, terminated=terminated, truncated=truncated))
    reward, discount, _ = windows(buffer, 0.9)[0]
    assert reward + discount * 10 == pytest.approx(target)


@both
def test_a_short_window_gets_its_own_discount_and_stays_in_its_episode(name):
    buffer = made("buffer", {"name": name, "n_step": 3})
    for transition in step(0, 1), step(1, 1, truncated=True), step(50, 100):
        buffer.add(transition)
    reward, discount, next_obs = windows(buffer, 0.5)[0]
    assert (reward + discount * 8, next_obs) == (3.5, 2)


@both
def test_a_window_does_not_cross_the_write_position(name):
    buffer = made("buffer", {"name": name, "capacity": 4, "n_step": 2})
    for time in range(1, 6):
        buffer.add(step(time, time))
    assert windows(buffer, 1) == {2: (5, 1, 4), 3: (7, 1, 5), 4: (9, 1, 6), 5: (5, 1, 6)}


@both
@pytest.mark.parametrize("n_step", [1, 3])
def test_a_step_keeps_its_own_next_observation_when_the_next_step_starts_elsewhere(name, n_step):
    buffer = made("buffer", {"name": name, "n_step": n_step})
    for transition in step(0, 1), step(50, 2):
        buffer.add(transition)
    assert windows(buffer, 0.5) == {0: (1, 0.5, 1), 50: (2, 0.5, 51)}


@pytest.mark.parametrize("masked", [False, True])
def test_steps_from_before_the_first_mask_allow_every_action(masked):
    old, (buffer, resumed) = made("buffer", "replay"), (made("buffer", "replay", masked=masked) for _ in range(2))
    old.add(step(0))
    buffer.load_state_dict(snapshot(old))
    buffer.add(step(1, mask=[True, False], next_mask=[False, True]))
    resumed.load_state_dict(snapshot(buffer))
    sample = resumed.sample(20, 1)
    masks = dict(zip(sample.slot.tolist(), np.hstack([sample.mask, sample.next_mask]).tolist(), strict=True))
    assert masks == {0: [1, 1, 1, 1], 1: [1, 0, 0, 1]}


def test_a_window_has_the_mask_of_its_first_step_and_the_next_mask_of_its_last():
    buffer = made("buffer", {"name": "replay", "n_step": 2}, masked=True)
    buffer.add(step(0, mask=[True, False], next_mask=[True, True]))
    buffer.add(step(1, mask=[True, True], next_mask=[False, True]))
    sample = buffer.sample(20, 1)
    first = sample.slot.tolist().index(0)
    assert (sample.mask[first].tolist(), sample.next_mask[first].tolist()) == ([True, False], [False, True])


EVENTS = st.tuples(
    st.integers(0, 2), st.sampled_from([*["on"] * 6, "terminated", "truncated", "lost", "gap", "jump", "save"])
)


@both
@pytest.mark.parametrize("depth", [1, 2, 4])
@given(events=st.lists(EVENTS, min_size=10, max_size=50), capacity=st.integers(1, 12), n=st.integers(1, 4))
def test_samples_equal_those_of_a_plain_list(name, depth, events, capacity, n):
    """At depth 1 nothing is stacked. A jump is a step whose frames are all new; a gap is not announced."""
    config, space = {"name": name, "capacity": capacity, "n_step": n}, Box(-np.inf, np.inf, (depth, 2))
    buffer, rng = made("buffer", config, space, num_envs=3), np.random.default_rng(0)
    kept, current, newest = [], {}, {}
    for time, (env, event) in enumerate(events):
        fresh = rng.random((2, depth, 2), np.float32)
        obs = current.pop(env, fresh[0])
        next_obs = fresh[1] if event == "jump" else np.concatenate([obs[1:], fresh[1, :1]])
        ends = {"terminated": event == "terminated", "truncated": event == "truncated"}
        buffer.add(step(obs, time, next_obs=next_obs, action=time, env=env, **ends))
        kept.append({"obs": obs, "next_obs": next_obs, "reward": time, "next": None} | ends)
        newest.pop(env, {})["next"] = kept[-1]
        if event == "lost":
            buffer.truncate(np.array([env]))
        elif event != "gap" and not any(ends.values()):
            current[env], newest[env] = next_obs, kept[-1]
        if event == "save":
            state, buffer = snapshot(buffer), made("buffer", config, space, num_envs=3)
            buffer.load_state_dict(state)

        sample = buffer.sample(4, 0.5)
        assert len(buffer) == min(len(kept), capacity)
        for row, index in enumerate(sample.action):
            assert index >= len(kept) - capacity
            window = [kept[index]]
            while len(window) < n and window[-1]["next"]:
                window.append(window[-1]["next"])
            assert sample.obs[row].tolist() == window[0]["obs"].tolist()
            assert sample.next_obs[row].tolist() == window[-1]["next_obs"].tolist()
            assert sample.reward[row] == sum(0.5**k * one["reward"] for k, one in enumerate(window))
            assert sample.discount[row] == (0 if window[-1]["terminated"] else 0.5 ** len(window))


@pytest.mark.parametrize("stacked", [True, False])
def test_each_frame_is_stored_once_as_bytes_even_after_many_laps(stacked):
    buffer = made("buffer", {"name": "replay", "capacity": 200}, ATARI)
    frames = np.random.default_rng(0).integers(256, size=(2500, 84, 84), dtype=np.uint8)
    stride = 1 if stacked else 4
    for time in range(600):
        obs, next_obs = (frames[stride * at : stride * at + 4] for at in (time, time + 1))
        buffer.add(step(obs, next_obs=next_obs, terminated=time % 100 == 99))
    assert 1 <= sum(array.nbytes for array in arrays(buffer)) / (200 * stride * 84 * 84) < 1.12


def camera_steps(buffer, count):
    """One episode, whose actions count its steps. Returns its observations."""
    CAMERA.seed(0)
    seen = buffer.context.observations.encode([CAMERA.sample() for _ in range(count + 1)])
    for time in range(count):
        buffer.add(step(seen[time], next_obs=seen[time + 1], action=time))
    return seen


def assert_draws(buffer, seen):
    sample = buffer.sample(100, 1)
    assert sample.obs.dtype == sample.next_obs.dtype == np.float32
    np.testing.assert_array_equal(sample.obs, seen[sample.action])
    np.testing.assert_array_equal(sample.next_obs, seen[sample.action + 1])


def test_images_among_floats_are_stored_as_bytes_and_come_back_exactly():
    config = {"name": "replay", "capacity": 100}
    buffer, resumed = made("buffer", config, CAMERA), made("buffer", config, CAMERA)
    seen = camera_steps(buffer, 150)
    assert 1 <= sum(array.nbytes for array in arrays(buffer)) / (100 * 2 * 32 * 32) < 1.1
    resumed.load_state_dict(snapshot(buffer))
    assert_draws(buffer, seen)
    assert_draws(resumed, seen)


def test_images_that_were_saved_as_floats_still_load():
    config = {"name": "replay", "capacity": 100}
    buffer, resumed = made("buffer", config, CAMERA), made("buffer", config, CAMERA)
    seen = camera_steps(buffer, 50)
    resumed.load_state_dict(snapshot(buffer) | {"obs": {"rows": seen[:50]}})
    assert_draws(resumed, seen)


@both
def test_the_state_is_contiguous_views_of_what_is_filled(name):
    buffer = made("buffer", name, Box(-np.inf, np.inf, (17,), np.float64), Box(-1, 1, (6,)))
    for time in range(1000):
        buffer.add(step(np.full(17, time), next_obs=np.full(17, time + 1), action=np.zeros(6)))
    large = [array for array in arrays(buffer) if array.size >= 1000]
    assert all(array.flags.c_contiguous and not array.flags.owndata for array in large)
    assert sum(array.nbytes for array in large) == 1000 * {"replay": 101, "prioritized": 109}[name]


@both
def test_a_buffer_that_cannot_fit_is_refused_with_its_size_before_any_file(name, tmp_path):
    result = cli("train", "env=CartPole-v1", "agent=dqn", f"agent.buffer={name}", "agent.buffer.capacity=1e12")
    assert result.exit_code == 2
    assert "agent.buffer.capacity: 1,000,000,000,000 transitions would take" in result.stderr
    assert {"replay": "37.0 TB", "prioritized": "47.0 TB"}[name] in result.stderr
    assert not list(tmp_path.iterdir())


def test_channels_that_turn_out_to_be_no_stack_are_refused_at_the_first_step(monkeypatch):
    monkeypatch.setattr(machine, "free_memory", lambda: (10**7, "here"))
    buffer, image = made("buffer", {"name": "replay", "capacity": 1000}, ATARI), np.indices(ATARI.shape, np.uint8)[0]
    with pytest.raises(rlframe.InputError, match=r"take 28\.2 MB of memory, but 10\.0 MB is free here"):
        buffer.add(step(image, next_obs=image))


@both
def test_an_empty_buffer_has_no_sample(name):
    with pytest.raises(ValueError, match="empty"):
        made("buffer", name).sample(1, 0.9)
