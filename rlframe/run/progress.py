"""Shows a run on stderr: a bar in a terminal or a notebook, plain lines anywhere else."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from datetime import timedelta
from time import monotonic
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from rlframe.wiring.hooks import hookimpl

if TYPE_CHECKING:
    from rlframe.run.loop import Training

LINE_SECONDS = 5
NOTEBOOK_SECONDS = 0.25


class Progress:
    def __init__(self) -> None:
        self.console = Console(stderr=True)
        self.latest: dict[str, float] = {}
        self.live: Live | None = None
        self.cell: Any = None

    @hookimpl
    def rlframe_run_start(self, training: Training) -> None:
        self.training, self.first_step = training, training.step
        self.began = self.shown = monotonic()
        self.shown_step = -1
        if self.console.is_jupyter:
            self.cell = sys.modules["IPython"].display.display(self._output(), raw=True, display_id=True)
        elif self.console.is_terminal and not self.console.is_dumb_terminal:
            self.live = Live(console=self.console, get_renderable=self._bar, refresh_per_second=4)
            self.live.start()
        else:
            print(f"training in {training.folder.path}", file=sys.stderr, flush=True)

    @hookimpl
    def rlframe_metrics(self, metrics: Mapping[str, float]) -> None:
        self.latest |= metrics
        if monotonic() - self.shown >= (NOTEBOOK_SECONDS if self.cell else LINE_SECONDS):
            self._show()

    @hookimpl
    def rlframe_run_end(self) -> None:
        if self.live:
            self.live.stop()
        elif self.shown_step != self.training.step:
            self._show()

    def _show(self) -> None:
        self.shown, self.shown_step = monotonic(), self.training.step
        if self.cell:
            self.cell.update(self._output(), raw=True)
        elif not self.live:
            print(self._line(), file=sys.stderr, flush=True)

    def _line(self) -> str:
        step, steps = self.training.step, self.training.config.steps
        speed = (step - self.first_step) / max(monotonic() - self.began, 1e-9)
        words = [f"{step:,}/{steps:,}"]
        labels = {"return": "return", "eval_return": "eval"}
        words += [f"{label} {self.latest[name]:.5g}" for name, label in labels.items() if name in self.latest]
        if speed:
            words += [
                f"{speed:,.0f} steps/s",
                f"{timedelta(seconds=min(max(steps - step, 0) // speed, 1e9))} left",
            ]
        return "  ".join(words)

    def _bar(self) -> Table:
        line = self._line()
        width = max(min(30, self.console.width - len(line) - 2), 1)
        grid = Table.grid(padding=(0, 1))
        grid.add_row(ProgressBar(self.training.config.steps, self.training.step, width), Text(line, no_wrap=True))
        return grid

    def _output(self) -> dict[str, str]:
        bar = f'<progress value="{self.training.step}" max="{self.training.config.steps}"></progress>'
        return {"text/plain": self._line(), "text/html": f"{bar} <code>{self._line()}</code>"}
