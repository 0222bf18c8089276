"""An evaluation, filmed without a display."""

import importlib.util
import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from rlframe.errors import InputError, RunError, missing_extra
from rlframe.interfaces.agent import Agent
from rlframe.interfaces.context import Context
from rlframe.interfaces.records import Array
from rlframe.paths import user_path
from rlframe.run.config import EvalConfig
from rlframe.run.envs.local import LocalEnvs
from rlframe.run.evaluation import Evaluation, evaluation_width, play
from rlframe.run.factory import Env, EnvFactory
from rlframe.run.files import atomic

ENCODINGS: dict[str, dict[str, Any]] = {
    ".mp4": {"codec": "libx264", "quality": 7},
    ".webm": {"codec": "libvpx-vp9", "quality": None, "output_params": ["-deadline", "realtime"]},
    ".gif": {"codec": "gif", "quality": None, "pix_fmt_out": "rgb8"},
}
DEFAULT_FPS = 30
FONT_SIZE = 32


def video_path(video: str | os.PathLike[str]) -> Path:
    path = user_path(video).absolute()
    if path.suffix.lower() not in ENCODINGS or not path.parent.is_dir():
        raise InputError(("video", f"{path} should end in {' or '.join(ENCODINGS)}, in a folder that exists"))
    if not importlib.util.find_spec("imageio_ffmpeg"):
        raise InputError(("video", missing_extra("video")))
    return path


def rendering_env(factory: EnvFactory) -> Env:
    """One env that draws pictures or, failing that, text. A user's factory chooses the mode itself."""
    config = factory.config
    if config.vector == "native" and config.wrappers:
        raise InputError(("video", "needs a single env, to which the run's vector wrappers do not apply"))
    with closing(factory()) as env:
        offered = [env.render_mode] if factory.make else env.metadata.get("render_modes", [])
    mode = next((mode for mode in ("rgb_array", "ansi") if mode in offered), None)
    if mode is None:
        raise InputError(("video", "needs an env with the render_mode rgb_array or ansi"))
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    kwargs = config.kwargs if factory.make else config.kwargs | {"render_mode": mode}
    return replace(factory, config=config.model_copy(update={"kwargs": kwargs}))()


def film(
    agent: Agent, context: Context, env: Env, factory: EnvFactory, config: EvalConfig, seed: int, path: Path
) -> Evaluation:
    """Play the episodes of an ordinary evaluation, but one after another."""
    width, single = evaluation_width(factory, config.episodes), config.model_copy(update={"episodes": 1})
    played = []
    with _encoder(path, env.metadata.get("render_fps") or DEFAULT_FPS) as write:
        for episode in range(config.episodes):
            row = episode % width
            envs = LocalEnvs([_Filmed(env, write)], context.observations, context.actions, first=row)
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


@contextmanager
def _encoder(path: Path, fps: float) -> Iterator[Callable[[Any], None]]:
    """Frames go straight to ffmpeg, so a long video needs no memory."""
    from imageio_ffmpeg import write_frames

    stream: Any = None
    shape: tuple[int, ...] = ()

    def write(frame: Any) -> None:
        nonlocal stream, shape
        picture = _typeset(frame, shape) if isinstance(frame, str) else np.ascontiguousarray(frame, np.uint8)
        if picture.shape != (shape or (*picture.shape[:2], 3)):
            raise RunError(f"a frame has the shape {picture.shape}; all should be one [height, width, 3]")
        if stream is None:
            shape, options = picture.shape, ENCODINGS[path.suffix.lower()]
            stream = write_frames(
                str(partial), shape[1::-1], fps=fps, macro_block_size=2, ffmpeg_log_level="error", **options
            )
            stream.send(None)
        stream.send(picture)

    with atomic(path) as partial:
        try:
            yield write
        finally:
            if stream:
                stream.close()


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
