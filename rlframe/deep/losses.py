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
