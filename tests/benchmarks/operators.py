"""Replays torch's own operator samples (OpInfo), and compares each with eager torch.

    python tests/benchmarks/operators.py [OPERATOR ...] [--samples N] [--seed N] [--thorough]

It covers torch's functions, its modules, and a few calls that have no samples there. A sample is called in several
ways (`calls`), recorded once for each, and replayed on several sets of values (`Operator.changes`). Results, changed
inputs, the random stream and whether it raises must agree. The tape is used directly, so no audit stands between a
wrong kernel and the comparison. Exit status 1 means that something was wrong.
"""

import argparse
import inspect
import random
import sys
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import starmap
from unittest import mock

import torch
from torch import Tensor, distributions, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from rlframe.deep.executor.lowering import lower
from rlframe.deep.executor.native.program import Program
from rlframe.deep.executor.recording import Recording, layout, moved, tensors
from rlframe.deep.executor.tape import Tape
from rlframe.deep.torch_internals import DispatchMode

with torch.backends.__allow_nonbracketed_mutation():  # These imports forbid setting torch's flags; this undoes that.
    from torch.testing._internal import common_methods_invocations as opinfo
    from torch.testing._internal.common_modules import module_db

COMMON_TYPES = [torch.float32, torch.int64, torch.bool, torch.uint8]
RARE_TYPES = [torch.float64, torch.bfloat16, torch.int32, torch.complex64]
VERDICTS = {
    "equal": "replayed and equal",
    "rounding": "equal but for amplified rounding",  # Each kernel is right, and the formula is ill-conditioned.
    "traced": "equal but on NaN and inf, where torch's traced formula differs from its eager one",
    "eager": "run eagerly",
    "refused": "refused by torch itself",
}
SPECIAL = torch.tensor([torch.nan, torch.inf, -torch.inf, 0, 0, 1, -1])


@dataclass
class Operator:
    name: str
    function: Callable
    samples: Callable
    """For a dtype, a list of arguments. Those are always a pair of positional and keyword arguments."""
    in_place: Callable | None = None
    takes_out: bool = False
    has_defined_values: bool = True

    @property
    def changes(self):
        """How the recorded values are changed for the replays. On some, eager torch reads out of bounds."""
        if "grid_sample" in self.name:
            return scaled, rolled, tied, unchanged
        if "embedding_bag" in self.name:
            return scaled, special, unchanged
        return scaled, rolled, tied, special, unchanged

    @property
    def takes_reduction(self):
        function = getattr(torch.nn.functional, self.name.removeprefix("nn.functional."), None)
        return inspect.isfunction(function) and "reduction" in inspect.signature(function).parameters


def from_function(info, thorough):
    make = (thorough and info.reference_inputs_func) or info.sample_inputs_func

    def samples(dtype):
        found = make(info, "cpu", dtype, False) if info.supports_dtype(dtype, "cpu") else []
        return [((sample.input, *sample.args), sample.kwargs) for sample in found if is_small(sample)]

    def is_small(sample):
        return all(x.numel() <= 2**16 for x in tensors((sample.input, sample.args)))

    name = f"{info.name}.{info.variant_test_name}".rstrip(".")
    return Operator(
        name, info.op, samples, info.inplace_variant, info.supports_out, not info.has_nondeterministic_output
    )


def from_module(info):
    def forward(args, parameters, *, module, buffers, **kwargs):
        return torch.func.functional_call(module, (parameters, buffers), args, kwargs)

    def sample(given, dtype, training):
        made, called = given.constructor_input, given.forward_input
        module = info.module_cls(*made.args, **made.kwargs).to(dtype).train(training)
        parameters = {name: x.detach() for name, x in module.named_parameters()}
        return (called.args, parameters), {"module": module, "buffers": dict(module.named_buffers()), **called.kwargs}

    def samples(dtype):
        return [
            sample(given, dtype, training)
            for training in ([True, False] if dtype in info.dtypes else [])
            for given in info.module_inputs_func(info, "cpu", dtype, False, training)
            if given.forward_input
        ]

    return Operator(info.name, forward, samples)


def other_calls():
    """What OpInfo has no samples of. Each takes probabilities x [4,3] and counts n [4]."""
    normal = partial(distributions.Normal, scale=0.5)
    return {
        "tensor of tensors": lambda x, n: torch.tensor([x.sum(), x.max()]),
        "index of tensors": lambda x, n: x[[n[0], n[1]]],
        "slice by a tensor": lambda x, n: x[: n[0]],
        "shape from a tensor": lambda x, n: x.new_ones(n[0]),
        "assignment by a mask": lambda x, n: x.clone().index_put_((x > 0.5,), x.sum()),
        "packed": lambda x, n: nn.utils.rnn.pack_padded_sequence(x, n, True, enforce_sorted=False).data,
        "own generator": lambda x, n: x + torch.rand(3, generator=torch.Generator().manual_seed(1)),
        "resized": lambda x, n: torch.mul(x.detach(), 2, out=torch.empty(0)),
        "apply_": lambda x, n: x.detach().clone().apply_(abs),
        "bytes": lambda x, n: torch.cat([(n > 1).view(torch.uint8)[1:], (x * 2).view(torch.uint8).flatten()]),
        "autocast": torch.autocast("cpu")(lambda x, n: x @ x.T),
        "second derivative": lambda x, n: torch.autograd.grad(x.tanh().prod(1).sum(), x, create_graph=True),
        "gumbel_softmax": lambda x, n: nn.functional.gumbel_softmax(x, hard=True),
        "fold": lambda x, n: nn.functional.fold(x, (2, 4), 2),
        "affine_grid": lambda x, n: nn.functional.affine_grid(x.view(2, 2, 3), [2, 1, 3, 3], False),
        "randperm": lambda x, n: x[torch.randperm(4)],
        "Normal": lambda x, n: normal(x).log_prob(normal(x / 2).rsample()),
        "Categorical": lambda x, n: (d := distributions.Categorical(logits=x)).log_prob(d.sample()) + d.entropy(),
        "Beta": lambda x, n: distributions.Beta(x + 1, 2 * x + 1).rsample(),
        "Gamma": lambda x, n: distributions.Gamma(x + 1, 2).rsample(),
        "Poisson": lambda x, n: distributions.Poisson(x).sample(),
        "MultivariateNormal": lambda x, n: distributions.MultivariateNormal(x, x.T @ x + torch.eye(3)).rsample(),
    }


def from_call(name, function):
    def samples(dtype):
        return [((torch.rand(4, 3).to(dtype), torch.tensor([3, 2, 2, 3])), {})] if dtype.is_floating_point else []

    return Operator(name, function, samples)


def operators(thorough):
    # OpInfo seeds each random operator inside the call. Here the tape has to continue the stream by itself.
    opinfo.wrapper_set_seed = lambda function, *args, **kwargs: function(*args, **kwargs)
    modules = [from_module(info) for info in module_db if not info.is_lazy]
    return [
        *(from_function(info, thorough) for info in opinfo.op_db),
        *modules,
        *starmap(from_call, other_calls().items()),
    ]


@dataclass
class Call:
    way: str
    function: Callable
    arguments: tuple


def calls(operator, arguments, rng):
    """The ways to call one sample. Those that eager torch refuses are dropped later."""
    function, (args, kwargs) = operator.function, arguments
    yield Call("with gradients", partial(with_gradients, function), arguments)
    if any(x.layout != torch.strided for x in tensors(arguments)):
        return
    arrange = rng.choice([with_gaps, transposed, repeated])
    yield Call(arrange.__name__, partial(with_gradients, function), tree_map_only(Tensor, arrange, arguments))
    yield Call("among temporaries", partial(among_temporaries, function), arguments)
    if operator.in_place and not any(map(overlaps, tensors(args[0]))):
        yield Call("in place", operator.in_place, arguments)
    if operator.takes_out:
        yield Call("with out=", partial(with_out, function), arguments)
    if len(tensors(arguments)) > 1:
        yield Call("mixed types", function, tree_map_only(Tensor, partial(retyped, rng), arguments))
    if operator.takes_reduction:
        for reduction in ("none", "mean", "sum", "batchmean"):
            yield Call(reduction, partial(with_gradients, function), (args, kwargs | {"reduction": reduction}))


def overlaps(x):
    """Whether two elements share their memory. To write to such a tensor is undefined."""
    places = torch.arange(x.untyped_storage().nbytes() // x.itemsize).as_strided(x.shape, x.stride())
    return len(places.unique()) < x.numel()


def with_gradients(function, *args, **kwargs):
    """If the first argument holds floats, each positional one of that type gets a gradient."""
    first = tensors(args[0])[:1]
    wanted = [x.dtype for x in first if x.is_floating_point()]
    args = tree_map_only(Tensor, lambda x: x.detach().requires_grad_(x.dtype in wanted), args)
    result = function(*args, **kwargs)
    outputs, inputs = ([x for x in tensors(tree) if x.requires_grad] for tree in (result, args))
    slopes = [torch.linspace(-1, 2, x.numel()).view(x.shape).to(x.dtype) for x in outputs]
    return result, torch.autograd.grad(outputs, inputs, slopes, allow_unused=True) if outputs and inputs else ()


def among_temporaries(function, *args, **kwargs):
    """The inputs' memory is free to be reused, and the results are written into a joined vector."""
    result = tensors(function(*tree_map_only(Tensor, Tensor.clone, args), **kwargs))
    return [torch.cat([x.new_ones(3), x.reshape(-1)]) for x in result]


def with_out(function, *args, **kwargs):
    result = function(*args, **kwargs)
    out = torch.zeros_like(result) if isinstance(result, Tensor) else tuple(map(torch.zeros_like, result))
    function(*args, **kwargs, out=out)
    return out


def with_gaps(x):
    return x.new_zeros(*x.shape, 3)[..., 1].copy_(x)


def transposed(x):
    axes = list(reversed(range(x.ndim)))
    return x.permute(axes).contiguous().permute(axes)


def repeated(x):
    return x[:1].expand(x.shape) if x.ndim and x.is_floating_point() else x


def retyped(rng, x):
    return (x.real if x.is_complex() else x).to(rng.choice([x.dtype, *COMMON_TYPES]))


def scaled(x):
    """What was a probability or positive definite stays so."""
    return x * 0.75 if x.is_floating_point() or x.is_complex() else x


def rolled(x):
    return x.flatten().roll(1).view(x.shape)


def tied(x):
    return x.round() if x.is_floating_point() else x if x.dtype == torch.bool or x.is_complex() else x // 2


def special(x):
    if not x.is_floating_point():
        return x
    return torch.where(torch.rand(x.shape) < 0.3, SPECIAL[torch.randint(len(SPECIAL), x.shape)].to(x.dtype), x)


def unchanged(x):
    return x


def copied(arguments):
    """With the same strides and offsets."""
    return tree_map_only(
        Tensor, lambda x: moved(x, x.untyped_storage().clone()) if x.layout == torch.strided else x.clone(), arguments
    )


def distinct(x):
    """Without the repeats of an expanded tensor, so that it can be written to."""
    return x.as_strided(
        [min(size, 1) if not step else size for size, step in zip(x.shape, x.stride(), strict=True)], x.stride()
    )


def outcome(function, generator):
    """What a call gives and where it leaves the random stream, or its error."""
    generator.manual_seed(0)
    try:
        return function(), generator.get_state()
    except Exception as error:
        return error


def difference(got, wanted, *, values=True, scale=1):
    if isinstance(got, Exception) or isinstance(wanted, Exception):
        if isinstance(got, Exception) == isinstance(wanted, Exception):
            return None
        return f"raises {got!r}" if isinstance(got, Exception) else f"does not raise {wanted!r}"
    for x, y in zip(tree_leaves(got), tree_leaves(wanted), strict=True):
        if not isinstance(y, Tensor):
            if repr(x) != repr(y):
                return f"{x} for {y}"
        elif (x.shape, x.dtype) != (y.shape, y.dtype):
            return f"{x.dtype} {x.shape} for {y.dtype} {y.shape}"
        elif values and not torch.equal(x, y):
            tolerance = {torch.float32: 1e-4, torch.float64: 1e-9, torch.bfloat16: 2e-2}.get(y.dtype, 0)
            far = ~torch.isclose(x, y, rtol=tolerance, atol=tolerance * scale, equal_nan=True)
            if far.any():
                return f"{x[far][:3].tolist()} for {y[far][:3].tolist()}"
    return None


def without_rounding(operation, generator):
    """Lowers an operation so that its kernel is checked against torch's, whose result then takes its place."""
    kernels, result = lower(operation, generator), operation.result
    if operation.random or "empty" in operation.name or not isinstance(result, Tensor):
        return kernels

    def checked():
        args, kwargs = copied((operation.args, operation.kwargs))
        sizes = [x.nan_to_num(0, 0, 0).abs().max().item() for x in tensors(args) if x.is_floating_point() and x.numel()]
        wanted = operation.function(*args, **kwargs)
        Program(kernels).run()
        if problem := difference(result, wanted, scale=max([1, *sizes])):
            raise WrongKernel(f"{operation.function} gives {problem}")
        result.copy_(wanted)

    return [checked]


class WrongKernel(BaseException):
    """No `Exception`, so that it is not taken for an error that eager torch raises too."""


class Traced(DispatchMode):
    """Eager torch, but aware that it is watched. It then avoids short cuts that depend on values, as in `prod`."""

    def call(self, function):
        with self:
            return function()

    def dispatch(self, function, args, kwargs):
        return function(*args, **kwargs)


def verdict(operator, call):
    """One of ``VERDICTS``, or what is wrong."""

    def run(arguments):
        return call.function(*arguments[0], **arguments[1]), arguments

    def replay(tape, others):
        for place, other in zip(inputs, tensors(others), strict=True):
            place.untyped_storage().copy_(other.untyped_storage())
        return outcome(lambda: (tape(), tape.result)[1], generator)

    if isinstance(outcome(partial(run, copied(call.arguments)), torch.default_generator), Exception):
        return "refused"
    recording, generator, arguments = Recording(), torch.Generator(), copied(call.arguments)
    inputs = [x.detach() for x in tensors(arguments)]
    result = recording.call(partial(run, arguments))
    if recording.obstacle:
        return "eager"
    tape, found, values = Tape(recording.operations, result, generator), "equal", operator.has_defined_values
    places = [(operation, x, layout(x)) for operation, _ in tape.steps for x in tensors(operation.result)]
    for change in operator.changes:
        others = copied(call.arguments)
        for other in tensors(others):
            distinct(other).copy_(change(distinct(other)).clone())
        wanted = outcome(partial(run, copied(others)), torch.default_generator)
        if not difference(replay(tape, others), wanted, values=values):
            continue
        with mock.patch("rlframe.deep.executor.tape.lower", without_rounding):
            got = replay(Tape(recording.operations, result, generator), others)
        if not (problem := difference(got, wanted, values=values)):
            found = "rounding"
            continue
        traced = outcome(partial(Traced().call, partial(run, copied(others))), torch.default_generator)
        if all(x.isfinite().all() for x in tensors(others)) or difference(got, traced, values=values):
            return f"on {change.__name__} values, {problem}"
        found = "traced"
    return next((f"{operation.function} resizes its output" for operation, x, was in places if layout(x) != was), found)


@dataclass
class Counts:
    operators: int = 0
    samples: int = 0
    calls: Counter = field(default_factory=Counter)


def sweep(operator, count, seed, counts):
    """``count`` samples in float32, and an eighth as many in each other type. A fraction of a sample is a chance."""
    name, rng = operator.name, random.Random(f"{seed} {operator.name}")
    counts.operators += 1
    for dtype in COMMON_TYPES + RARE_TYPES:
        wanted = int(count / (1 if dtype == torch.float32 else 8) + rng.random())
        if not wanted:
            continue
        torch.default_generator.manual_seed(seed)
        samples = operator.samples(dtype)
        for index in rng.sample(range(len(samples)), min(wanted, len(samples))):
            counts.samples += 1
            for call in calls(operator, samples[index], rng):
                try:
                    found = verdict(operator, call)
                except (Exception, WrongKernel) as error:
                    found = f"fails with {error!r}"
                if found not in VERDICTS:
                    print(f"{name}, {dtype}, sample {index}, {call.way}: {found}"[:300], flush=True)
                    found = "wrong"
                counts.calls[found] += 1


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("operators", nargs="*", metavar="OPERATOR", help="OpInfo's names, such as nn.functional.relu")
    parser.add_argument("--samples", type=float, default=16, help="of each operator in float32")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--thorough", action="store_true", help="use torch's longer lists, with extreme values")
    options, counts = parser.parse_args(), Counts()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    with torch.backends.__allow_nonbracketed_mutation():  # Importing the samples froze flags that a recording sets.
        for operator in operators(options.thorough):
            if operator.name in options.operators or not options.operators:
                sweep(operator, options.samples, options.seed, counts)
    print(f"{counts.operators} operators, {counts.samples} samples, {counts.calls.total()} calls")
    for found, words in (VERDICTS | {"wrong": "wrong"}).items():
        print(f"{counts.calls[found]:8} {words}")
    return counts.calls["wrong"] > 0


if __name__ == "__main__":
    sys.exit(main())
