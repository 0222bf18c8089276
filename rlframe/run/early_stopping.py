"""Ends a run that has reached ``eval.target_return``."""

import logging

from rlframe.run.loop import Training
from rlframe.wiring.hooks import hookimpl


class StopAtTarget:
    """Holds no state: the target is in the config, and the latest evaluation in the checkpoint."""

    @hookimpl
    def rlframe_run_start(self, training: Training) -> None:
        if _reached(training):
            training.finish()
            logging.getLogger("rlframe").warning("the run has reached its target; eval.target_return=null trains on")

    @hookimpl
    def rlframe_evaluation(self, training: Training) -> None:
        if _reached(training):
            training.finish()


def _reached(training: Training) -> bool:
    target = training.config.eval.target_return
    return target is not None and training.evaluation is not None and training.evaluation.mean_return >= target
