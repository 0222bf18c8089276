import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from imageio_ffmpeg import read_frames

import rlframe
from runs import cli
from toy_envs import Walk


class Shown(Walk):
    """Its picture is a grey that tells the time."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}  # noqa: RUF012
    render_mode = "rgb_array"

    def render(self):
        return np.full((15, 21, 3), 30 * self.time, np.uint8)


class Told(Walk):
    render_mode = "ansi"

    def render(self):
        return "#" * self.time + "." * (7 - self.time)


def frames(path):
    stream = read_frames(str(path))
    next(stream)
    return [np.frombuffer(frame, np.uint8) for frame in stream]


def trained(env=None, *overrides):
    return rlframe.train({"agent": "q_learning", "steps": 50}, overrides, env=env, progress=False)


@pytest.mark.parametrize("name", ["a.mp4", "a.webm", "a.gif"])
def test_a_video_has_every_state_of_the_scored_episodes(name):
    run = trained(Shown, "eval.episodes=12")
    assert rlframe.evaluate(run, env=Shown, video=name) == run.evaluation
    assert [frame.mean() for frame in frames(name)] == pytest.approx(list(range(0, 211, 30)) * 12, abs=6)


def test_text_is_filmed_too():
    rlframe.evaluate(trained(Told), 1, env=Told, video="a.mp4")
    assert np.all(np.diff([frame.mean() for frame in frames("a.mp4")]) < 0)


def test_the_command_needs_no_display(monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    result = cli("evaluate", trained(None, "env=FrozenLake-v1").path, "--episodes", 1, "--video", "a.mp4", "--json")
    pictures = frames("a.mp4")
    assert len(pictures) == json.loads(result.stdout)["lengths"][0] + 1
    assert pictures[0].std() > 10


@pytest.mark.parametrize(("name", "message"), [("a.txt", "should end in"), ("a.mp4", "render_mode")])
def test_what_cannot_be_filmed_is_refused(name, message):
    def make():
        return gymnasium.make("FrozenLake-v1")

    with pytest.raises(rlframe.InputError, match=message):
        rlframe.evaluate(trained(make), env=make, video=name)
    assert not Path(name).exists()
