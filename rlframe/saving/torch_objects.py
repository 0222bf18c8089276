"""Puts saved state back into torch's tensors, modules, optimisers and generators. Only these functions import torch."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from rlframe.saving.form import CLASS, FOR_POLICY, GRADIENTS, LAYERS, TYPE, Unsavable, is_torch, registered

if TYPE_CHECKING:
    from rlframe.saving.restoring import Restoring


def tensor(current: Any, saved: Any, device: Any, where: str) -> Any:
    """``current``, filled in, if it has the saved shape and dtype; or else a new tensor."""
    import torch

    typed = isinstance(saved, dict)
    loaded = _loaded(saved)
    if not isinstance(current, torch.Tensor):
        result = loaded.to(None if typed and saved.get("stays_on_cpu") else device, copy=True)
    elif current.shape == loaded.shape and (current.dtype == loaded.dtype or not typed) and _can_be_filled(current):
        current.detach().copy_(loaded.to_dense())
        result = current
    elif isinstance(current, torch.nn.Parameter):
        raise Unsavable(f"{where} was saved as {_described(loaded)}, but is now {_described(current)}")
    else:
        result = loaded.to(current.device, copy=True)
    if typed and "requires_grad" in saved and result.is_leaf:
        result.requires_grad_(saved["requires_grad"])
        result.grad = tensor(result.grad, saved["grad"], result.device, f"{where}.grad") if "grad" in saved else None
    return result


def _loaded(saved: Any) -> Any:
    """On the CPU, and perhaps in the saved array's own memory."""
    import torch

    if isinstance(saved, np.ndarray):
        return torch.from_numpy(saved if saved.flags.writeable else saved.copy())
    if saved[TYPE] == "sparse":
        parts = _loaded(saved["indices"]), _loaded(saved["values"])
        return torch.sparse_coo_tensor(*parts, saved["shape"], check_invariants=True).coalesce()
    if "value" in saved:
        return _loaded(saved["value"])
    dtypes = {name: value for name, value in vars(torch).items() if isinstance(value, torch.dtype)}
    result = torch.empty(saved["shape"], dtype=dtypes[saved["dtype"]], device="cpu")
    result.view(-1).view(torch.uint8).copy_(_loaded(saved["bytes"]))
    return result


def _can_be_filled(current: Any) -> bool:
    """The elements of an expanded tensor share their memory."""
    if current.is_sparse:
        return False
    return all(stride or size < 2 for size, stride in zip(current.shape, current.stride(), strict=True))


def _described(value: Any) -> str:
    return f"{str(value.dtype).removeprefix('torch.')} {list(value.shape)}"


def generator(current: Any, saved: dict[str, Any], device: Any) -> Any:
    import torch

    if not isinstance(current, torch.Generator):
        current = torch.Generator("cpu" if saved["device"] == "cpu" else device or "cpu")
    if current.device.type == saved["device"]:  # Another kind of device has another kind of generator.
        current.set_state(torch.tensor(saved["state"], device="cpu"))
    return current


def load_module(module: Any, saved: dict[str, Any], restoring: Restoring, where: str) -> None:
    """The weights go in last and through torch's own ``load_state_dict``, which calls ``set_extra_state``."""
    weights = {key: item for key, item in saved.items() if key not in (TYPE, CLASS, LAYERS, GRADIENTS, FOR_POLICY)}
    layers, parameters = dict(module.named_modules()), dict(module.named_parameters())
    for name in parameters.keys() & weights.keys():
        restoring.reserve(parameters[name], weights[name])
    for name, layer in layers.items():
        for key, buffer in registered(layer).items():  # A buffer may have begun as None, or have grown.
            if (path := f"{name}.{key}".lstrip(".")) in weights and not is_torch(buffer, "nn.Parameter"):
                setattr(layer, key, restoring.value(buffer, _as_tensor(weights[path]), f"{where}.{path}"))
    for name, attributes in saved.get(LAYERS, {}).items():
        path = f"{where}.{name}".rstrip(".")
        if name not in layers:
            raise Unsavable(f"{path} cannot be restored: a newly built module has no such layer; make it at the start")
        _load_layer(layers[name], attributes, restoring, path, only_if_fits=FOR_POLICY in saved)

    state = module.state_dict()  # It carries the layers' versions, which torch asks for.
    if lacking := [key for key in state if key not in weights and not key.endswith("_extra_state")]:
        raise Unsavable(f"{where}.{lacking[0]} is not in the saved state")
    if LAYERS in saved and (extra := [key for key in weights if key not in state]):
        raise Unsavable(f"{where}.{extra[0]} cannot be restored: a newly built module lacks it; make it at the start")
    for key in state.keys() & weights.keys():
        item, path = weights[key], f"{where}.{key}"
        is_bare = isinstance(item, np.ndarray) and is_torch(state[key], "Tensor")
        item = _loaded(item) if is_bare else restoring.decoded(item, path)
        if key in parameters and item.shape != parameters[key].shape:
            raise Unsavable(f"{path} was saved as {_described(item)}, but is now {_described(parameters[key])}")
        state[key] = item
    module.load_state_dict(state)
    if GRADIENTS in saved:
        for name, parameter in parameters.items():
            parameter.grad = restoring.value(parameter.grad, saved[GRADIENTS].get(name), f"{where}.{name}.grad")


def _as_tensor(saved: Any) -> Any:
    return {TYPE: "tensor", "value": saved} if isinstance(saved, np.ndarray) else saved


def _load_layer(layer: Any, saved: dict[str, Any], restoring: Restoring, where: str, *, only_if_fits: bool) -> None:
    for name, parameter in layer.named_parameters(recurse=False):
        parameter.requires_grad_(name not in saved["(frozen)"])
    buffers = registered(layer)
    for name, item in saved.items():
        current = buffers.get(name, vars(layer).get(name))
        if name == "(frozen)" or (only_if_fits and not _fits(current, item)):
            continue
        value = restoring.value(current, item, f"{where}.{name}")
        if name not in buffers:
            vars(layer)[name] = value
        elif value is not current:
            setattr(layer, name, value)


def _fits(current: Any, saved: Any) -> bool:
    """Whether the new layer has arrays of the saved shapes. If not, they are those of the training envs or batch."""
    if isinstance(saved, dict) and saved.get(TYPE) in ("tensor", "sparse", "array"):
        shape = saved["value"].shape if "value" in saved else tuple(saved["shape"] or ())
        return getattr(current, "shape", None) == shape
    if isinstance(saved, np.ndarray):
        return bool(getattr(current, "shape", None) == saved.shape)
    if isinstance(saved, dict) and saved.get(TYPE) in ("tuple", "deque"):
        saved = saved["items"]
    if isinstance(saved, list):
        old = list(current) if hasattr(current, "index") and len(current) == len(saved) else [None] * len(saved)
        return all(map(_fits, old, saved))
    if isinstance(saved, dict) and saved.get(TYPE) in ("record", "object", "function", "kept", "space"):
        return current is not None
    if isinstance(saved, dict) and "Generator" not in saved.get(TYPE, "") and "Random" not in saved.get(TYPE, ""):
        held = current if isinstance(current, dict) else {}
        return all(_fits(held.get(key), item) for key, item in saved.items())
    return True


def load_optimizer(optimizer: Any, saved: dict[str, Any], restoring: Restoring, where: str) -> None:
    """torch's ``load_state_dict`` replaces a learning rate's tensor and casts the moments, so both are put right."""
    saved = dict(saved)
    restoring.attributes(optimizer, saved.pop("(attributes)", {}), where)
    if TYPE not in saved["state"]:  # Format 1 had the parameters' numbers as text, and tensors as bare arrays.
        moments = {key: {name: _as_tensor(x) for name, x in items.items()} for key, items in saved["state"].items()}
        saved["state"] = {TYPE: "dict", "(keys)": list(map(int, moments)), **moments}
    state, groups = restoring.decoded(saved, where), optimizer.param_groups
    if [len(group["params"]) for group in groups] != [len(group["params"]) for group in state["param_groups"]]:
        raise Unsavable(f"{where} cannot be restored: it had other parameter groups than a newly built one has")
    optimizer.load_state_dict(state)
    optimizer.param_groups = groups
    for index, (group, settings) in enumerate(zip(groups, saved["param_groups"], strict=True)):
        for name, item in settings.items():
            if name != "params":
                group[name] = restoring.value(group.get(name), item, f"{where}.param_groups[{index}].{name}")
        for number, parameter in zip(settings["params"], group["params"], strict=True):
            if number in state["state"]:
                optimizer.state[parameter] = state["state"][number]
