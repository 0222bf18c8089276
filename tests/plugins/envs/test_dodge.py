import gymnasium
import numpy as np
import pytest

import rlframe_plugins.envs  # noqa: F401


def frames_until_the_end(env, seed, action):
    frames, over = [env.reset(seed=seed)[0]], False
    while not over:
        obs, reward, terminated, truncated, _ = env.step(action)
        assert reward == 1
        frames.append(obs)
        over = terminated or truncated
    return np.array(frames) // 255, terminated


def test_an_aimed_shot_falls_a_row_in_each_step_and_hits_a_player_that_stays():
    frames, terminated = frames_until_the_end(gymnasium.make("rlframe/Dodge-v0", fire=1, aim=1), 0, 1)
    assert terminated
    assert len(frames) == 11
    assert [np.flatnonzero(frame[:10].any(1)).tolist() for frame in frames[1:4]] == [[0, 1], [1, 2], [2, 3]]
    assert [int(frame[:10].sum()) for frame in frames[:10]] == [0] + [4] * 7 + [8] * 2  # The second, 7 steps later.


@pytest.mark.parametrize(("action", "columns"), [(0, [0, 1, 2, 3]), (2, [8, 9, 10, 11])])
def test_without_shots_the_player_stops_at_the_wall_until_the_time_limit(action, columns):
    frames, terminated = frames_until_the_end(gymnasium.make("rlframe/Dodge-v0", fire=0), 0, action)
    assert (len(frames), terminated) == (301, False)
    assert np.flatnonzero(frames[-1].any(0)).tolist() == columns


def test_a_shot_hits_if_and_only_if_it_shares_a_column_with_the_player():
    env, seen = gymnasium.make("rlframe/Dodge-v0", fire=1, aim=0, reload=20, max_episode_steps=10), set()
    for seed in range(200):
        frames, terminated = frames_until_the_end(env, seed, 1)
        shared = int((frames[9][9] & frames[9][10]).sum())
        assert terminated == (shared > 0)
        seen.add(shared)
    assert seen == {0, 1, 2}
