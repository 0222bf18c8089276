"""Every use of torch's private API, which may change in any release.

What this torch lacks is listed in ``MISSING``. The executor then runs eagerly, and eager code needs none of it.
"""

from collections.abc import Callable, Sequence
from pkgutil import resolve_name
from typing import Any

import torch
from torch import Tensor

MISSING: list[str] = []


def _find(name: str) -> Any:
    try:
        return resolve_name(name)
    except (ImportError, AttributeError):
        MISSING.append(name.replace(":", "."))
        return None


_dispatch_mode = _find("torch.utils._python_dispatch:TorchDispatchMode")
_fused_adam = _find("torch:_fused_adam_")
_foreach_copy = _find("torch:_foreach_copy_")
_foreach_lerp = _find("torch:_foreach_lerp_")
ASSERT = _find("torch:ops.aten._assert_async.msg")
_find("torch:ops.aten.add.Tensor._schema")
_find("torch:ops.aten.add.Tensor._op")
_find("torch:Tensor._is_zerotensor")
if torch.backends.mkldnn.is_available():
    _linear_pointwise = _find("torch:ops.mkldnn._linear_pointwise.default")


class DispatchMode(_dispatch_mode or object):  # type: ignore[misc]
    """Inside the block, each of torch's operations goes through ``dispatch``, those of a backward pass too."""

    def dispatch(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # True would import torch's compiler, which takes seconds.

    def __torch_dispatch__(self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        return self.dispatch(func, args, kwargs or {})


def writes_to(tensor: Tensor) -> int:
    """How often it has been changed in place."""
    return getattr(tensor, "_version", 0)


def schema(function: Any) -> Any:
    """The declaration of an overload of ``torch.ops``: its ``arguments``, ``returns`` and ``is_mutable``."""
    return function._schema


def direct(function: Any) -> Callable[..., Any]:
    """The same overload, without its Python wrapper."""
    return function._op  # type: ignore[no-any-return]


def is_zero_tensor(tensor: Tensor) -> bool:
    """Whether it is one of autograd's zeros, which have no memory."""
    return tensor._is_zerotensor()


def onednn_linear(x: Tensor, weight: Tensor) -> Tensor:
    """x Wᵀ."""
    return _linear_pointwise(x, weight, None, "none", [], "")  # type: ignore[no-any-return]


def lerp_all(starts: Sequence[Tensor], ends: Sequence[Tensor], weight: float) -> None:
    """Move each start towards its end, in place. A weight of 1 copies."""
    if MISSING or not starts:
        for start, end in zip(starts, ends, strict=True):
            start.copy_(end if weight == 1 else start.lerp(end, weight))
    elif weight == 1:
        _foreach_copy(starts, ends)
    else:
        _foreach_lerp(starts, ends, weight)


def adam_step(*parts: list[Tensor], counts: list[Tensor], lr: Tensor, betas: tuple[float, float], eps: float) -> None:
    """In place, from lists of weights, gradients, first moments and second moments. ``counts`` number the step."""
    beta1, beta2 = betas
    if not MISSING:
        options = {"weight_decay": 0.0, "eps": eps, "amsgrad": False, "maximize": False}
        _fused_adam(*parts, [], counts, lr=lr, beta1=beta1, beta2=beta2, **options)
        return
    for weight, gradient, mean, square, count in zip(*parts, counts, strict=True):
        mean.lerp_(gradient, 1 - beta1)
        square.lerp_(gradient.square(), 1 - beta2)
        weight -= lr * mean / (1 - beta1**count) / ((square / (1 - beta2**count)).sqrt() + eps)
