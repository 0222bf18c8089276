import os
from pathlib import Path

from rlframe import Evaluation, InputError, LoggerSpec, Training, hookimpl

HEADER = "step,episode,return,length\n"


class CSV(LoggerSpec):
    """Writes every evaluation episode to evaluations.csv. Their means are in metrics.csv, which every run has."""

    def build(self) -> object:
        return EpisodeTable()


class EpisodeTable:
    """A resumed run drops the rows that it will compute again, so the file is that of an unbroken run."""

    path: Path

    @hookimpl
    def rlframe_run_start(self, training: Training) -> None:
        self.path, self.first = training.folder.path / "evaluations.csv", training.step
        self._keep_before(training.step + 1)

    @hookimpl
    def rlframe_evaluation(self, training: Training, evaluation: Evaluation) -> None:
        if training.step == self.first:  # The checkpoint was written before this step's evaluation.
            self._keep_before(training.step)
        episodes = enumerate(zip(evaluation.returns, evaluation.lengths, strict=True))
        _write(self.path, "a", [f"{training.step},{index},{total},{length}\n" for index, (total, length) in episodes])

    def _keep_before(self, step: int) -> None:
        try:
            lines = self.path.read_text("utf-8").split("\n")[1:] if self.path.exists() else []
            if lines and lines[-1].count(",") < HEADER.count(","):
                lines.pop()  # It is empty, or a kill cut it short. A whole row may have lost only its newline.
            kept = [f"{row}\n" for row in lines if row.strip() and int(row.partition(",")[0]) < step]
        except ValueError as error:
            raise InputError(f"{self.path} is not a table of episodes ({error}); restore it or move it away") from None
        partial = self.path.with_name(f".tmp-{self.path.name}")
        _write(partial, "w", [HEADER, *kept])
        partial.replace(self.path)


def _write(path: Path, mode: str, lines: list[str]) -> None:
    with path.open(mode, newline="") as file:
        file.writelines(lines)
        file.flush()
        os.fsync(file.fileno())
