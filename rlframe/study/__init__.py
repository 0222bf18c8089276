"""Experiments on top of runs and models: the estimator lab."""

from rlframe.study.estimator_lab import Errors, LabResult, Measurement, lab
from rlframe.study.lab_report import lab_table, plot_lab

__all__ = ["Errors", "LabResult", "Measurement", "lab", "lab_table", "plot_lab"]
