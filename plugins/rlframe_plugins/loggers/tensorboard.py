import time
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from rlframe import InputError, LoggerSpec, Training, hookimpl, missing_extra, option


class TensorBoard(LoggerSpec):
    """Writes every metric as TensorBoard events, in the run's tensorboard folder."""

    flush_seconds: float = option(10, "The longest that an event waits before it is written.", gt=0, le=3600)

    def build(self) -> object:
        if not find_spec("tensorboard"):
            raise InputError(("loggers", missing_extra("tensorboard")))
        return Events(self)


class Events:
    def __init__(self, spec: TensorBoard) -> None:
        self.spec = spec
        self.writer: Any = None

    @hookimpl
    def rlframe_run_start(self, training: Training) -> None:
        from tensorboard.summary.writer.event_file_writer import EventFileWriter

        self.writer = EventFileWriter(str(training.folder.path / "tensorboard"), flush_secs=self.spec.flush_seconds)
        # TensorBoard then hides what an earlier attempt logged after its last checkpoint.
        self._add(training.step + 1, session_log={"status": "START"})

    @hookimpl
    def rlframe_metrics(self, training: Training, metrics: Mapping[str, float]) -> None:
        values = [{"tag": name, "simple_value": value} for name, value in metrics.items() if name != "step"]
        self._add(training.step, summary={"value": values})

    @hookimpl
    def rlframe_checkpoint(self) -> None:
        self.writer.flush()

    @hookimpl
    def rlframe_run_end(self) -> None:
        if self.writer:
            self.writer.close()

    def _add(self, step: int, **content: Any) -> None:
        from tensorboard.compat.proto.event_pb2 import Event

        self.writer.add_event(Event(wall_time=time.time(), step=step, **content))
