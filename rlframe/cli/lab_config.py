"""The settings of ``rlframe lab``, and the file that it writes."""

from pathlib import Path

from rlframe.cli.solving import ModelConfig
from rlframe.run.files import atomic, writing
from rlframe.study.estimator_lab import LabResult, LabSettings
from rlframe.study.lab_report import plot_lab


class LabConfig(LabSettings, ModelConfig):
    @property
    def model_name(self) -> str:
        return Path(str(self.env.id).rpartition(":")[2]).name if self.env else Path(str(self.mdp)).stem

    @property
    def plot_file(self) -> Path:
        return Path(self.plot) if self.plot else Path("runs", "lab", f"{self.model_name}.png")

    def save_plot(self, result: LabResult) -> None:
        figure = plot_lab(result)
        figure.suptitle(f"{self.model_name}, γ = {self.gamma:g}", parse_math=False)
        with writing(self.plot_file):
            self.plot_file.parent.mkdir(parents=True, exist_ok=True)
        with atomic(self.plot_file) as partial:
            figure.savefig(partial, dpi=120)
