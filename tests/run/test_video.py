import json
import os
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


class Highway(Shown):
    """As highway-env, it draws nothing under SDL's dummy driver."""

    def render(self):
        return super().render() * (os.environ.get("SDL_VIDEODRIVER") != "dummy")


@pytest.mark.parametrize("driver", [None, "dummy"])
def test_sdl_draws_and_its_variable_is_left_as_it_was(monkeypatch, driver):
    monkeypatch.setenv("SDL_VIDEODRIVER", driver) if driver else monkeypatch.delenv("SDL_VIDEODRIVER", raising=False)
    rlframe.evaluate(trained(Highway), 1, env=Highway, video="a.mp4")
    assert frames("a.mp4")[-1].mean() == pytest.approx(210, abs=6)
    assert os.environ.get("SDL_VIDEODRIVER") == driver


@pytest.mark.parametrize("reads", ["cat > /dev/null", ":"], ids=["at the end", "at once"])
def test_a_failing_ffmpeg_is_an_error_and_the_old_file_stays(monkeypatch, reads):
    program = Path("ffmpeg").absolute()
    program.write_text(f'#!/bin/sh\n{reads}\nfor last; do :; done\necho half > "$last"\necho no space >&2\nexit 3')
    program.chmod(0o700)
    monkeypatch.setenv("IMAGEIO_FFMPEG_EXE", str(program))
    Path("a.mp4").write_text("old")
    with pytest.raises(rlframe.RunError, match=r"ffmpeg failed with exit code 3.*\nno space"):
        rlframe.evaluate(trained(Shown), 30, env=Shown, video="a.mp4")
    assert [file.read_text() for file in Path().glob("*.mp4")] == ["old"]


@pytest.mark.parametrize("colour", [0, 0.5])
def test_a_video_that_would_be_black_is_an_error(monkeypatch, colour):
    monkeypatch.setattr(Shown, "render", lambda self: np.full((16, 16, 3), colour))
    with pytest.raises(rlframe.RunError, match="every frame is black"):
        rlframe.evaluate(trained(Shown), 1, env=Shown, video="a.mp4")
    assert not list(Path().glob("*.mp4"))
