"""An evaluation, filmed without a display."""

import importlib.util
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import gymnasium
import numpy as np

from rlframe.errors import InputError, RunError, missing_extra
from rlframe.interfaces.agent import Agent
from rlframe.interfaces.context import Context
from rlframe.interfaces.records import Array
from rlframe.machine import user_path
from rlframe.run.config import EvalConfig
from rlframe.run.envs.local import LocalEnvs
from rlframe.run.evaluation import Evaluation, evaluation_width, play
from rlframe.run.factory import Env, EnvFactory
from rlframe.run.files import atomic

_EVEN_SIDES = "-vf scale=ceil(iw/2)*2:ceil(ih/2)*2 -pix_fmt yuv420p"
ENCODINGS = {
    ".mp4": f"-vcodec libx264 -crf 15 {_EVEN_SIDES}",
    ".webm": f"-vcodec libvpx-vp9 -deadline realtime {_EVEN_SIDES}",
    ".gif": "-vcodec gif -pix_fmt rgb8",
}
"""ffmpeg's options for each kind of file."""
DEFAULT_FPS = 30
FONT_SIZE = 32


def video_path(video: str | os.PathLike[str]) -> Path:
    path = user_path(video).absolute()
    if path.suffix.lower() not in ENCODINGS or not path.parent.is_dir():
        raise InputError(("video", f"{path} should end in {' or '.join(ENCODINGS)}, in a folder that exists"))
    if not importlib.util.find_spec("imageio_ffmpeg"):
        raise InputError(("video", missing_extra("video")))
    return path


@contextmanager
def _drawing() -> Iterator[None]:
    """Servers often set SDL's dummy driver, under which envs such as highway-env draw nothing.

    Without a display, SDL chooses a driver that draws off screen by itself.
    """
    with ExitStack() as afterwards:
        if os.environ.get("SDL_VIDEODRIVER") == "dummy":
            afterwards.callback(os.environ.update, SDL_VIDEODRIVER=os.environ.pop("SDL_VIDEODRIVER"))
        yield


@_drawing()
def rendering_env(factory: EnvFactory) -> Env:
    """One env that draws pictures or, failing that, text. A user's factory chooses the mode itself."""
    config = factory.config
    if config.vector.vector_wrappers and config.wrappers:
        raise InputError(("video", "needs a single env, to which the run's vector wrappers do not apply"))
    with closing(factory()) as env:
        offered = [env.render_mode] if factory.make else env.metadata.get("render_modes", [])
    mode = next((mode for mode in ("rgb_array", "ansi") if mode in offered), None)
    if mode is None:
        raise InputError(("video", "needs an env with the render_mode rgb_array or ansi"))
    kwargs = config.kwargs if factory.make else config.kwargs | {"render_mode": mode}
    return replace(factory, config=config.model_copy(update={"kwargs": kwargs})).numbered(0)


@_drawing()
def film(
    agent: Agent, context: Context, env: Env, factory: EnvFactory, config: EvalConfig, seed: int, path: Path
) -> Evaluation:
    """Play the episodes of an ordinary evaluation, but one after another."""
    width, single = evaluation_width(factory, config.episodes), config.model_copy(update={"episodes": 1})
    played = []
    with _encoder(path, env.metadata.get("render_fps") or DEFAULT_FPS) as write:
        for episode in range(config.episodes):
            row = episode % width
            with LocalEnvs([_Filmed(env, write)], context.observations, context.actions, first=row) as envs:
                played.append(play(agent, envs, single, seed, first=episode - row))
    returns, lengths = [one.returns[0] for one in played], [one.lengths[0] for one in played]
    return Evaluation(returns, lengths, sum(one.capped for one in played))


class _Filmed(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Films one episode. The reset that follows its end is not shown."""

    def __init__(self, env: Env, write: Callable[[Any], None]) -> None:
        super().__init__(env)
        self.write, self.begun = write, False

    def step(self, action: Any) -> Any:
        if not self.begun:
            self.begun = True
            self.write(self.env.render())
        result = self.env.step(action)
        self.write(self.env.render())
        return result

    def close(self) -> None:
        """The env stays open for the next episode."""


@contextmanager
def _encoder(path: Path, fps: float) -> Iterator[Callable[[Any], None]]:
    """Frames go straight to ffmpeg, so a long video needs no memory. Only a whole video replaces ``path``."""
    pipe: IO[bytes] | None = None
    shape: tuple[int, ...] = ()
    all_black = True

    def write(frame: Any) -> None:
        nonlocal pipe, shape, all_black
        picture = _typeset(frame, shape) if isinstance(frame, str) else np.asarray(frame)
        if picture.shape != (shape or (*picture.shape[:2], 3)):
            raise RunError(f"a frame has the shape {picture.shape}; all should be one [height, width, 3]")
        if pipe is None:
            shape = picture.shape
            pipe = encoding.enter_context(_ffmpeg(partial, shape, fps))
        all_black = all_black and picture.max() <= 1
        pipe.write(picture.astype(np.uint8, copy=False).tobytes())

    with atomic(path) as partial:
        with ExitStack() as encoding:
            yield write
        if all_black:
            raise RunError("every frame is black, so no video was written; `render` should give colours from 0 to 255")


@contextmanager
def _ffmpeg(path: Path, shape: tuple[int, ...], fps: float) -> Iterator[IO[bytes]]:
    """A pipe for raw frames. imageio-ffmpeg's own writer does not say whether ffmpeg succeeded."""
    from imageio_ffmpeg import get_ffmpeg_exe

    source = f"-v error -f rawvideo -pix_fmt rgb24 -s {shape[1]}x{shape[0]} -r {float(fps)} -i -"
    command = [get_ffmpeg_exe(), *source.split(), *ENCODINGS[path.suffix.lower()].split(), str(path)]
    with tempfile.TemporaryFile() as log:
        process, whole = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log), False
        assert process.stdin is not None
        try:
            with suppress(BrokenPipeError), process.stdin:
                yield process.stdin
                process.stdin.flush()
                whole = True
        finally:
            process.wait()
        if process.returncode or not whole:
            log.seek(0)
            said = log.read().decode(errors="replace").strip()[-500:]
            raise RunError(f"ffmpeg failed with exit code {process.returncode}, so no video was written\n{said}")


def _typeset(text: str, shape: tuple[int, ...]) -> Array:
    """The first frame sets the size, with room for later ones to be a little larger."""
    from matplotlib import get_data_path
    from PIL import Image, ImageDraw, ImageFont

    font = ImageFont.truetype(Path(get_data_path(), "fonts", "ttf", "DejaVuSansMono.ttf"), FONT_SIZE)
    _, _, width, height = ImageDraw.Draw(Image.new("RGB", (1, 1))).multiline_textbbox((0, 0), text, font)
    size = (
        (shape[1], shape[0]) if shape else (int(width) // 2 * 2 + 4 * FONT_SIZE, int(height) // 2 * 2 + 2 * FONT_SIZE)
    )
    image = Image.new("RGB", size, "white")
    ImageDraw.Draw(image).multiline_text((FONT_SIZE, FONT_SIZE), text, "black", font)
    return np.asarray(image)
