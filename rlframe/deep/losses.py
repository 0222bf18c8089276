"""Small pieces that many losses share."""

from torch import Tensor


def error(prediction: Tensor, target: Tensor) -> Tensor:
    """prediction − target. [B] against [B,1] is an error here, not a [B,B] broadcast."""
    if prediction.shape != target.shape:
        raise ValueError(f"the prediction is {list(prediction.shape)}, but its target is {list(target.shape)}")
    return prediction - target


def standardized(x: Tensor) -> Tensor:
    """Mean 0 and standard deviation 1 over a batch [B]. One row has no spread, and is left alone."""
    if len(x) == 1:
        return x
    centred = x - x.mean()
    return centred / ((centred.square().sum() / (len(x) - 1)).sqrt() + 1e-8)


def ratio_metrics(log_ratio: Tensor, clip: Tensor | float = 0.2) -> dict[str, Tensor]:
    """How far a policy is from the one that took a batch, from log π(a|s) − log π_old(a|s) [B].

    ``approx_kl`` is the mean of w − 1 − log w, an unbiased estimate of KL(π_old ‖ π) that is never
    negative. ``clip_fraction`` is the share of ratios w outside 1 ± ``clip``.
    """
    log_ratio = log_ratio.detach()
    change = log_ratio.expm1()
    return {"approx_kl": (change - log_ratio).mean(), "clip_fraction": (change.abs() > clip).float().mean()}
