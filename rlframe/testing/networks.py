"""Checks of a network: it is built and probed for each function that agents ask for, and then trained in some."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from rlframe.errors import InputError
from rlframe.interfaces.agent import AgentSpec
from rlframe.interfaces.network import NetworkShape, NetworkSpec
from rlframe.interfaces.state import Unsavable
from rlframe.spaces import Observations
from rlframe.spaces.description import Space
from rlframe.testing import repeatability, updates
from rlframe.testing.holdings import snapshot
from rlframe.testing.trial import host
from rlframe.testing.verdict import Case, NotApplicable, accepted, attributes, differences, require, where_possible

SPACES: list[Space] = [
    spaces.Box(-1, 1, (3,)),
    spaces.Box(0, 255, (3, 8, 8), np.uint8),
    spaces.Box(0, 255, (4, 84, 84), np.uint8),
    spaces.Box(-1, 1, (4, 3)),
    spaces.Discrete(5),
    spaces.Dict({"position": spaces.Box(-1, 1, (2,)), "view": spaces.Box(0, 255, (8, 8, 3), np.uint8)}),
]
ROLES: list[dict[str, Any]] = [
    {"outputs": 7},
    {"outputs": 2, "output_gain": 0.01},
    {"outputs": 1, "action_size": 2},
]
"""Action values, a policy, and a critic of continuous actions."""
ROWS = 6
SMALL = {"hidden": [32], "features": 32}
"""The sizes at which it is trained, if it has these options and they were not given."""


def cases(spec: NetworkSpec) -> Iterator[Case]:
    yield Case("outputs", partial(_for_each_shape, outputs, everywhere=True))
    for probe in uses_its_inputs, rows_apart, registers_its_weights, seeded:
        yield Case(probe.__name__, partial(_for_each_shape, probe), "outputs")
    yield Case("resume", partial(_hosted, repeatability.resumes, "dqn"), "seeded")
    yield Case("saved_policy", partial(_hosted, repeatability.saved_policy, "dqn"), "seeded")
    yield Case("fast_equals_eager", partial(_hosted, updates.fast_equals_eager, "dqn"), "seeded")
    yield Case("first_ratio", partial(_hosted, updates.first_ratio, "ppo"), "rows_apart")


def _shapes(space: Space, roles: list[dict[str, Any]] = ROLES) -> list[NetworkShape]:
    return [NetworkShape(observations=Observations(space), **role) for role in roles]


def _first_space(spec: NetworkSpec, roles: list[dict[str, Any]] = ROLES) -> Space:
    shapes = [shape for space in SPACES for shape in _shapes(space, roles)]
    with seeded_torch(0):
        return next(accepted(spec.build, shapes)).observations.space


def seeded_torch(seed: int) -> Any:
    import torch

    from rlframe.deep.executor.randomness import GeneratorScope

    return GeneratorScope(torch.Generator().manual_seed(seed))


def _for_each_shape(
    probe: Callable[[NetworkSpec, NetworkShape], None], spec: NetworkSpec, seed: int, *, everywhere: bool = False
) -> None:
    """To refuse a space or a role with an InputError is in order. The large image is for those that take no other."""
    first = _first_space(spec)
    tried = [first, *(space for space in SPACES if everywhere and space not in (first, SPACES[2]))]
    with seeded_torch(seed):
        list(accepted(partial(probe, spec), [shape for space in tried for shape in _shapes(space)]))


def _hosted(check: Callable[[AgentSpec, int, Space], str | None], agent: str, spec: NetworkSpec, seed: int) -> Any:
    small = {name: value for name, value in SMALL.items() if name not in spec.model_fields_set}
    space = _first_space(spec := where_possible(spec, **small), ROLES[:1])
    try:
        return check(host(agent, network=spec.to_config()), seed, space)
    except Unsavable:
        raise
    except InputError as error:
        raise NotApplicable(f"{agent} and this network refuse each other: {error}") from error


def _inputs(shape: NetworkShape, rows: int = ROWS) -> list[Any]:
    import torch

    sizes = [shape.observations.shape, *([(shape.action_size,)] if shape.action_size else [])]
    return [torch.rand(rows, *size) for size in sizes]


def _described(shape: NetworkShape) -> str:
    action = f" and actions of size {shape.action_size}" if shape.action_size else ""
    return f"for observations of the shape {list(shape.observations.shape)}{action}"


def stir(network: Any) -> Any:
    """Put it in eval mode, with no weight at 0, as after some training."""
    import torch

    for weights in network.parameters():
        weights.detach().add_(0.05 * torch.randn(weights.shape))
    return network.eval()


def outputs(spec: NetworkSpec, shape: NetworkShape) -> None:
    import torch

    network = spec.build(shape)
    require(isinstance(network, torch.nn.Module), f"build gave a {type(network).__name__}", "it should give a module")
    for training, rows in (True, ROWS), (False, ROWS), (False, 1):
        inputs = _inputs(shape, rows)
        given = [tensor.clone() for tensor in inputs]
        output = network.train(training)(*given)
        found = f"the shape {list(output.shape)}" if isinstance(output, torch.Tensor) else f"a {type(output).__name__}"
        require(
            isinstance(output, torch.Tensor) and output.shape == (rows, shape.outputs),
            f"{_described(shape)}, a batch of {rows} gave {found}, not [{rows}, {shape.outputs}]",
            "the last layer should have shape.outputs units, and no axis of size 1 may be squeezed",
        )
        require(
            output.dtype == torch.float32 and output.isfinite().all(),
            f"{_described(shape)}, a batch of {rows} gave outputs that are not finite float32",
            "a division by a spread of 0, or a layer of another dtype",
        )
        require(
            all(map(torch.equal, inputs, given)),
            "forward changed its input",
            "an in-place operation; agents pass the same batch to several networks",
        )


def uses_its_inputs(spec: NetworkSpec, shape: NetworkShape) -> None:
    network, inputs = stir(spec.build(shape)), _inputs(shape)
    for position, other in enumerate(_inputs(shape)):
        results = []
        for given in inputs, [*inputs[:position], other, *inputs[position + 1 :]]:
            with seeded_torch(0):
                results.append(network(*given))
        name = ("obs", "action")[position]
        require(
            not results[0].equal(results[1]),
            f"{_described(shape)}, the outputs do not depend on {name}",
            f"forward drops {name}; a network that cannot take it refuses the shape with an InputError",
        )


def rows_apart(spec: NetworkSpec, shape: NetworkShape) -> None:
    network, inputs, others = stir(spec.build(shape)), _inputs(shape), _inputs(shape)
    for own, other in zip(inputs, others, strict=True):
        other[1] = own[1]
    results = []
    for given in inputs, others:
        with seeded_torch(0):
            results.append(network(*given)[1].detach())
    require(
        (results[0] - results[1]).abs().max() <= 1e-4 * (1 + results[0].abs().max()),
        f"{_described(shape)}, the output of one row depends on the other rows, even in eval mode",
        "a reshape or a mean takes in the batch axis, or a recurrent layer takes it for time",
    )


def registers_its_weights(spec: NetworkSpec, shape: NetworkShape) -> None:
    network = spec.build(shape)
    require_registered(network, network(*_inputs(shape)))


def require_registered(network: Any, output: Any) -> None:
    waiting, nodes = [output.grad_fn], set()
    while waiting:
        if (node := waiting.pop()) is not None and node not in nodes:
            nodes.add(node)
            waiting += [before for before, _ in node.next_functions]
    reached = [node.variable for node in nodes if hasattr(node, "variable")]
    require(reached, "no gradient reaches a weight", "forward detaches its output, or goes through NumPy")
    listed = set(map(id, network.parameters()))
    unlisted = [list(weights.shape) for weights in reached if id(weights) not in listed]
    require(
        not unlisted,
        f"weights of the shapes {sorted(unlisted)} are not among its parameters(), so no optimiser trains them",
        "layers are kept in a plain list or dict, or made in forward; use nn.ModuleList and nn.Parameter",
    )


def seeded(spec: NetworkSpec, shape: NetworkShape) -> None:
    built = []
    for _ in range(2):
        with seeded_torch(0):
            built.append(snapshot(spec.build(shape)))
    apart = attributes(differences(*built))
    require(not apart, f"two networks built with one seed have different {apart}", "draw from torch's own generator")
