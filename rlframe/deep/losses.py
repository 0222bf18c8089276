"""Small pieces that many losses share."""

from collections.abc import Sequence

import torch
from torch import Tensor

from rlframe.interfaces.records import Array


def error(prediction: Tensor, target: Tensor) -> Tensor:
    """prediction − target. [B] against [B,1] is an error here, not a [B,B] broadcast."""
    if prediction.shape != target.shape:
        raise ValueError(f"the prediction is {list(prediction.shape)}, but its target is {list(target.shape)}")
    return prediction - target


def critic_errors(values: Sequence[Tensor], target: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """The sum of the critics' weighted mean squared errors, and each row's mean absolute TD error [B], unweighted."""
    errors = torch.stack([error(value, target) for value in values])
    return (weight * errors.square().sum(0)).mean(), errors.abs().mean(0)


def standardized(x: Tensor) -> Tensor:
    """Mean 0 and standard deviation 1 over a batch [B]. One row has no spread, and is left alone."""
    if len(x) == 1:
        return x
    return (x - x.mean()) / (x.std() + 1e-8)


def ratio_metrics(log_ratio: Tensor, clip: Tensor | float = 0.2) -> dict[str, Tensor]:
    """How far a policy is from the one that took a batch, from log π(a|s) − log π_old(a|s) [B].

    ``approx_kl`` is the mean of w − 1 − log w, an unbiased estimate of KL(π_old ‖ π) that is never
    negative. ``clip_fraction`` is the share of ratios w outside 1 ± ``clip``.
    """
    log_ratio = log_ratio.detach()
    change = log_ratio.expm1()
    return {"approx_kl": (change - log_ratio).mean(), "clip_fraction": (change.abs() > clip).float().mean()}


def explained_variance(value: Array, target: Array) -> float:
    """1 for a perfect critic, 0 for one no better than a constant."""
    residual = target - value
    centred, residual = target - target.sum() / len(target), residual - residual.sum() / len(target)
    total = float(centred @ centred)
    return 1 - float(residual @ residual) / total if total else 0.0
