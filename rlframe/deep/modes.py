"""Which of torch's modes a network is in, at each of its uses. No other file decides that.

                                    noise and dropout    layers with running statistics
    acts, or predicts for a search  eval                 eval
    explores                        train                eval
    gives a target                  train                eval
    is updated                      train                train

So ``self.training`` tells a noisy layer that it explores. The policy of an on-policy agent is the exception:
it is always in eval mode, because its gradient is right only for the very function that took the actions.
A layer that its author put in eval mode stays there.
"""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from copy import deepcopy

import torch
from torch import Tensor, nn

from rlframe.deep.executor.randomness import GeneratorScope
from rlframe.deep.policies import StochasticPolicy
from rlframe.errors import InputError
from rlframe.interfaces.network import NetworkShape, NetworkSpec

log = logging.getLogger("rlframe")


def inference(*modules: nn.Module) -> AbstractContextManager[None]:
    """For acting: no gradient, and every layer in eval mode."""
    return _in_mode(False, (layer for module in modules for layer in module.modules()))


def exploring(*modules: nn.Module) -> AbstractContextManager[None]:
    """For exploring and for targets: no gradient, noise and dropout on, running statistics used but not moved."""
    return _in_mode(False, statistics_layers(*modules))


def statistics_layers(*modules: nn.Module) -> list[nn.Module]:
    """The layers that keep running statistics of their input, as BatchNorm does.

    A layer says so with ``track_running_stats``. If it does not say, it counts as one when it has buffers.
    """
    layers = (layer for module in modules for layer in module.modules())
    return [layer for layer in layers if getattr(layer, "track_running_stats", _has_buffers(layer))]


def build_network(spec: NetworkSpec, shape: NetworkShape) -> nn.Module:
    """With its layers that keep running statistics marked."""
    network = spec.build(shape)
    find_statistics_layers(network, shape.observations.shape, *([(shape.action_size,)] if shape.action_size else []))
    return network


def find_statistics_layers(network: nn.Module, *shapes: tuple[int, ...]) -> None:
    """Set ``track_running_stats`` where a layer has buffers and does not say. ``shapes`` are those of one input row.

    Two copies see different inputs with the same random numbers. Statistics then differ; noise and constants do not.
    """
    if all(hasattr(layer, "track_running_stats") for layer in statistics_layers(network)):
        return
    copies = []
    for seed in range(2):
        inputs = [random_rows(shape, seed) for shape in shapes]
        with torch.no_grad(), _same_draws(inputs[0].device):
            # What a layer has computed from its parameters holds a graph, which cannot be copied.
            held = (x for layer in network.modules() for x in vars(layer).values() if isinstance(x, Tensor))
            copies.append(deepcopy(network, {id(x): x.detach() for x in held if x.grad_fn}).train())
            copies[-1](*inputs)
    for layer, one, other in zip(network.modules(), *(copy.modules() for copy in copies), strict=True):
        if _has_buffers(layer) and not hasattr(layer, "track_running_stats"):
            alike = all(map(torch.equal, one.buffers(recurse=False), other.buffers(recurse=False)))
            layer.track_running_stats = not alike


class OnPolicyMode:
    """Puts a policy in eval mode for good, or refuses it if that does not make it a function of one observation.

    ``as_input`` makes a batch of observations one that the policy can take.
    """

    def __init__(self, policy: StochasticPolicy, shape: tuple[int, ...], as_input: Callable[[Tensor], Tensor]) -> None:
        def probe(obs: Tensor) -> Tensor:
            """Numbers [B] that are fixed by the distribution in each row."""
            return policy.distribution(as_input(obs)).log_prob(action)

        def with_same_draws(obs: Tensor) -> Tensor:
            with _same_draws(obs.device):
                return probe(obs)

        self.statistics = [layer for layer in statistics_layers(policy) if layer.training]
        obs, others = random_rows(shape, 0), random_rows(shape, 1)
        others[0] = obs[0]
        with _same_draws(obs.device):
            with inference(policy):
                action = policy.distribution(as_input(obs)).sample()
                repeated = with_same_draws(obs), with_same_draws(obs)
                first, again, among_others = probe(obs), probe(obs), probe(others)
            with exploring(policy):
                noisy = probe(obs)
        need = "an on-policy agent must know the probability with which each action was taken"
        if _differ(*repeated):
            cure = "a network gets one observation at a time, so set agent.memory, or stack frames with a wrapper"
            raise InputError(("agent.network", f"remembers earlier calls, but {need}; {cure}"))
        if _differ(first, again):
            cure = "draw noise only `if self.training`, or use an off-policy agent"
            raise InputError(("agent.network", f"is random even in eval mode, but {need}; {cure}"))
        if _differ(first[0], among_others[0]):
            cure = "use running statistics in eval mode, or LayerNorm"
            raise InputError(("agent.network", f"mixes the rows of a batch even in eval mode, but {need}; {cure}"))
        if _differ(first, noisy):
            log.warning("the policy's dropout and noise stay off, since %s", need)
        for layer in policy.modules():
            # cuDNN has no gradient for a recurrent layer in eval mode, and without dropout the modes are the same.
            set_mode(layer, layer.training and isinstance(layer, nn.RNNBase) and not layer.dropout)

    def moving_statistics(self) -> AbstractContextManager[None]:
        """Between two rollouts: a pass through the policy moves its running statistics."""
        return _in_mode(True, self.statistics)


@contextmanager
def _in_mode(training: bool, layers: Iterable[nn.Module]) -> Iterator[None]:
    switched = [layer for layer in layers if layer.training != training]
    for layer in switched:
        set_mode(layer, training)
    try:
        with torch.no_grad():
            yield
    finally:
        for layer in switched:
            set_mode(layer, not training)


def set_mode(layer: nn.Module, training: bool) -> None:
    """Of this layer alone, through its own ``train`` if it has one."""
    if type(layer).train is nn.Module.train:
        layer.training = training
    elif layer.training != training:
        inside = [(part, part.training) for part in layer.modules() if part is not layer]
        layer.train(training)
        for part, mode in inside:
            set_mode(part, mode)


def _has_buffers(layer: nn.Module) -> bool:
    return next(layer.buffers(recurse=False), None) is not None


def random_rows(shape: tuple[int, ...], seed: int) -> Tensor:
    """A few rows of numbers in [0,1), which pass for normalised observations and for actions."""
    rows = torch.rand((4, *shape), generator=torch.Generator().manual_seed(seed), device="cpu")
    return rows.to(torch.get_default_device())


def _same_draws(device: torch.device) -> GeneratorScope:
    return GeneratorScope(torch.Generator(device).manual_seed(0))


def _differ(one: Tensor, other: Tensor) -> bool:
    """By more than rounding."""
    return bool((one - other).abs().max() > 1e-5 * (1 + one.abs().max()))
