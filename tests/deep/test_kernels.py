"""The kernels that stand in for torch's, on the shapes and layouts where they choose differently."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.functional import conv2d, huber_loss, linear, softplus

from rlframe.deep import Executor
from rlframe.deep.executor import products
from rlframe.deep.executor.native import instructions, jit, kernels
from rlframe.deep.executor.recording import Recording
from rlframe.deep.executor.rewrites import simplified
from rlframe.deep.executor.tape import Tape
from rlframe.deep.hardware import computing
from rlframe_plugins.memories.cells import GRUCell, LSTMCell


def assert_replays(function, *arrays):
    """On other values than were recorded, so that a kernel which does nothing fails."""
    executor = Executor(object(), torch.device("cpu"), seed=0, replayable=True)
    fast = executor.compile("f", function)
    fast(*map(np.ones_like, arrays))
    wanted = function(*(torch.tensor(array, dtype=torch.float32) for array in arrays))
    np.testing.assert_allclose(fast(*arrays), wanted.detach(), rtol=1e-4, atol=1e-4)
    assert set(executor.choices["f"].values()) == {"replay"}  # An audit hides a wrong kernel by turning eager.


def with_gradients(function):
    def both(*inputs):
        inputs = [x.clone().requires_grad_() for x in inputs]
        output = function(*inputs)
        return torch.cat([x.flatten() for x in (output, *torch.autograd.grad(output.sin().sum(), inputs))])

    return both


def normal(*shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape) / 3 for shape in shapes]


@pytest.mark.parametrize("activation", [torch.relu, torch.tanh, softplus, torch.neg])
@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(1, 3, 5), (1, 1, 1), (40, 3, 33), (40, 7, 1), (128, 96, 96)])
def test_a_layer_and_its_gradients(activation, rows, inputs, outputs):
    layer = with_gradients(lambda *arguments: activation(linear(*arguments)))
    assert_replays(layer, *normal((rows, inputs), (outputs, inputs), outputs))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, w, b: (y := linear(x, w, b)).relu() + y,
        lambda x, w, b: linear(x, w, b).T.relu(),
        lambda x, w, b: linear(x, w, b)[1:].relu(),
        lambda x, w, b: linear(x[::2], w.T, b).tanh()[:, ::2].relu(),
        lambda x, w, b: torch.addmm(x, x, w).relu() + b,
        lambda x, w, b: torch.addmm(b, x, w, beta=2, alpha=3).relu(),
        lambda x, w, b: (x + b).addmm_(x, w).relu_(),
        lambda x, w, b: torch.stack([x, x @ w + b], dim=-1),
        lambda x, w, b: softplus(x @ w + b, beta=2),
    ],
    ids=["read twice", "transposed", "sliced", "strided", "full bias", "scaled", "in place", "stack", "beta"],
)
def test_what_only_looks_like_a_plain_layer(function):
    assert_replays(with_gradients(function), *normal((4, 4), (4, 4), 4))


LAYOUTS = {
    "rows": lambda x: x,
    "columns": lambda x: x.T.contiguous().T,
    "strided": lambda x: x.repeat_interleave(2, 1)[:, ::2],
    "repeated": lambda x: x[:1].expand(x.shape),
}


@pytest.mark.parametrize("amd", [False, True] if torch.backends.mkldnn.is_available() else [False])
@pytest.mark.parametrize(
    "shape",
    [(257, 64, 64), (300, 23, 256), (70, 250, 260), (130, 260, 130), (1, 1100, 1000), (9, 300, 500), (20, 1100, 3)],
)
def test_large_products_in_every_layout_on_either_kind_of_processor(monkeypatch, amd, shape):
    monkeypatch.setattr(products, "mkl_is_slow", lambda: amd)

    def all_products(x, y):
        return torch.stack([left(x) @ right(y) for left in LAYOUTS.values() for right in LAYOUTS.values()])

    assert_replays(all_products, *normal(shape[:2], shape[1:]))


def test_nan_passes_through_a_fused_relu():
    assert_replays(lambda *x: linear(*x).relu(), np.array([[np.nan], [-1], [np.inf]]), np.ones((2, 1)), np.zeros(2))


def test_softplus_is_right_far_out():
    assert_replays(with_gradients(softplus), np.array([-1000.0, -30, 0, 19, 21, 1000]))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: torch.cat([x * 2, y.exp(), x + y]).square(),
        lambda x, y: torch.cat([x, y * 2, torch.ones(3), (x * y)[:0]]),
        lambda x, y: torch.cat([(z := x * 2), z, y.exp()]),
        lambda x, y: torch.cat([(z := x * 2), z.exp()]).mul_(3)[:4] + z,
        lambda x, y: torch.cat([(x * 2)[1:], (y * 2)[::2], (x > 0) * 1]),
        lambda x, y: torch.cat([torch.cat([x * 2, y * 3]), (x[:, None] * y).T.reshape(-1)]),
        lambda x, y: torch.cat([x * 2, z := y * 3, torch.as_strided_copy(z, [2], [1], 1)]),
    ],
    ids=["temporaries", "inputs and constants", "twice", "read afterwards", "parts and types", "nested", "strided"],
)
def test_vectors_that_are_joined(function):
    assert_replays(function, *normal(4, 4))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.exp().tanh() * x.exp().tanh().T,
        lambda x: x.exp() + x.T.exp() + x[:1].exp() + x[1:2].exp(),
        lambda x: x.clamp(max=0.1) - x.clamp(max=0.2) + x.clamp(min=0.1),
        lambda x: (y := x * 2).exp() + y.add_(1).exp(),
        lambda x: x.exp().add_(1) * x.exp() * x.exp().add_(2),
        lambda x: [x.exp().sum(), x.exp()][1],
        lambda x: torch.cat([x.exp().view(-1), x.exp().view(-1)]).mul_(2) + x.exp().sum(),
        lambda x: x.exp() + torch.ones_like(x.exp()).add_(x),
    ],
    ids=["chain", "views", "options", "input changes", "result changes", "returned", "joined", "shape alone"],
)
def test_operations_that_repeat_or_seem_to(function):
    assert_replays(function, *normal((3, 3)))


def test_a_repeat_is_computed_once_unless_it_is_random():
    def calls(function):
        x, recording = torch.ones(3), Recording()
        result = recording.call(lambda: function(x))
        return [operation.name for operation in simplified(recording.operations, result)]

    assert calls(lambda x: x.exp().tanh() + x.exp().tanh()) == ["exp", "tanh", "add"]
    assert calls(lambda x: torch.rand_like(x) - torch.rand_like(x)) == ["rand_like", "rand_like", "sub"]


@pytest.mark.parametrize("cuts", [[0, 3, 8], [0, 4, 8], [8, 3, 0]], ids=["adjacent", "with a gap", "reversed"])
def test_several_tensors_follow_others(cuts):
    def follow(x, y):
        x = x * 1
        starts, ends = ([z[cut : cut + size] for cut, size in zip(cuts, (3, 4, 2), strict=True)] for z in (x, y))
        torch._foreach_lerp_(starts, ends, 0.25)
        return x

    assert_replays(follow, *normal(12, 12))


@pytest.mark.parametrize("layout", [torch.channels_last, torch.contiguous_format])
@pytest.mark.parametrize("options", [{}, {"stride": (2, 3)}, {"stride": 9}, {"padding": 1}, {"dilation": 2}], ids=str)
@pytest.mark.parametrize(("images", "channels"), [(1, 3), (1, 1), (2, 3)])
def test_a_convolution_and_its_gradients(layout, options, images, channels):
    layer = with_gradients(lambda x, w, b: conv2d(x.contiguous(memory_format=layout), w, b, **options))
    assert_replays(layer, *normal((images, channels, 9, 8), (4, channels, 3, 2), 4))


@pytest.mark.parametrize(("amd", "choice"), [(False, "its tensors are large"), (True, "replay")])
def test_a_large_convolution_is_replayed_only_where_mkl_is_slow(monkeypatch, amd, choice):
    monkeypatch.setattr("rlframe.deep.executor.executor.mkl_is_slow", lambda: amd)
    executor, arrays = (
        Executor(object(), torch.device("cpu"), seed=0, replayable=True),
        normal((9, 2, 32, 32), (32, 2, 1, 1)),
    )
    fast = executor.compile("f", conv2d)
    fast(*map(np.ones_like, arrays))
    np.testing.assert_allclose(fast(*arrays), conv2d(*map(torch.tensor, arrays)), atol=1e-5)
    assert set(executor.choices["f"].values()) == {choice}


def test_layers_that_are_large_enough_for_several_threads():
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        assert_replays(with_gradients(lambda *x: linear(*x).relu() / 100), *normal((520, 3), (520, 3), 520))
    finally:
        torch.set_num_threads(threads)


@pytest.mark.parametrize("dim", [0, 1, -1])
@pytest.mark.parametrize("shape", [(5, 3), (1, 1), (70, 40), (2, 3, 4)])
def test_log_softmax_and_its_gradient(dim, shape):
    (x,) = normal(shape)
    x.flat[0] = -1e9  # A masked action.
    assert_replays(with_gradients(lambda x: (100 * x).log_softmax(dim).clamp(min=-50)), x)


@pytest.mark.parametrize("dim", [0, 1])
@pytest.mark.parametrize("picks", [(4, 4), (4, 1), (1, 4), (2, 2)])
def test_gather_and_its_gradient(dim, picks):
    index = torch.tensor(np.random.default_rng(0).integers(4, size=picks))
    assert_replays(with_gradients(lambda x: x.gather(dim, index)), *normal((4, 4)))


@pytest.mark.parametrize("index", [-1, 3])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, index: x.gather(1, index),
        lambda x, index: x.scatter_add(1, index, x[:, :1]),
        lambda x, index: x.index_select(1, index[0]),
        lambda x, index: x.index_add(1, index[0], x[:, :1]),
    ],
)
def test_an_index_out_of_bounds_is_an_error_in_a_replay_too(function, index):
    fast = Executor(object(), torch.device("cpu"), seed=0, replayable=True).compile("f", function)
    for _ in range(2):  # These are audited, and the next is not.
        fast(np.ones((1, 3)), np.array([[0]]))
    with pytest.raises(IndexError):
        fast(np.ones((1, 3)), np.array([[index]]))


@pytest.mark.parametrize("name", ["addcmul", "addcdiv", "addcmul_", "addcdiv_"])
def test_accumulated_products_and_quotients(name):
    assert_replays(lambda x, y, z: getattr(x * 1, name)(y, z, value=-0.3), *normal((3, 4), (3, 4), 4))


@pytest.mark.parametrize("reduction", ["none", "mean"])
@pytest.mark.parametrize("delta", [0.2, 1.0])
def test_the_huber_loss_and_its_gradient(reduction, delta):
    loss = with_gradients(lambda x, y: huber_loss(5 * x, y, reduction=reduction, delta=delta))
    assert_replays(loss, *normal(20, 20))


@pytest.mark.parametrize("dim", [None, 0, 1, 2, (0, 2)])
def test_sums_and_means_of_a_strided_tensor(dim):
    assert_replays(
        lambda x: x.transpose(0, 2).sum(dim) + x[:, :1].expand(2, 3, 4).permute(2, 1, 0).mean(dim), *normal((2, 3, 4))
    )


def tape_of(function, *inputs):
    recording = Recording()
    result = recording.call(lambda: function(*inputs))
    tape = Tape(recording.operations, result, torch.Generator())
    tape()
    return tape


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "tanh", "sigmoid"])
def test_an_elementary_function_is_right_to_its_last_places_on_the_whole_range(name):
    every_exponent = np.arange(0, 2**32, 4099).astype(np.uint32).view(np.float32)
    special = [0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 88.72, 88.73]
    x = torch.tensor(np.concatenate([every_exponent, np.linspace(-12, 12, 10**6), special], dtype=np.float32))
    got, wanted = tape_of(getattr(torch, name), x).result, getattr(x.double(), name)().float()
    torch.testing.assert_close(got, wanted, rtol=4 * 2.0**-23, atol=2.0**-126, equal_nan=True)
    assert name not in ("tanh", "sigmoid") or got.nan_to_num().abs().max() == 1


def unrolled(cell):
    def function(x):
        state, outputs = x.new_zeros(x.shape[1], cell.state_size), []
        for step in cell.project(x).unbind():
            output, state = cell.step(step, torch.where(step[:, :1] > 1, 0, state))
            outputs.append(output)
        loss = torch.stack(outputs).flatten(0, 1).index_select(0, torch.tensor([5, 0, 5, 17])).square().sum()
        return torch.cat([part.flatten() for part in torch.autograd.grad(loss, list(cell.parameters()))])

    return function


@pytest.mark.parametrize("kind", [GRUCell, LSTMCell])
def test_a_recurrent_update_is_one_call_that_transposes_its_weights_once(kind):
    torch.manual_seed(0)
    function, (x,) = unrolled(kind(5, 24, 10.0)), normal((6, 3, 5))
    assert_replays(function, x)
    tape = tape_of(function, torch.tensor(x, dtype=torch.float32))
    assert len(tape.program.calls) == 1
    assert sum(operation.name == "clone" and len(operation.result) == 24 for operation, _ in tape.steps) == 1


def test_weights_that_change_between_two_products_are_transposed_again():
    def function(x, w):
        w = w * 1
        return linear(x, w) + linear(x, w.mul_(2)).tanh()

    assert_replays(function, *normal((8, 20), (20, 20)))


def test_a_product_is_not_moved_past_a_change_of_its_factor():
    assert_replays(lambda x, w: (y := x * 1, z := y @ w, y.add_(1), z.tanh() + y)[-1], *normal((8, 20), (20, 20)))


def test_rows_are_selected_from_a_transposed_table():
    assert_replays(lambda x: x.T.index_select(0, (x[0, :3] > 0).long()), *normal((20, 5)))


def test_a_tensor_may_be_its_own_index():
    def function(x):
        index = (x > 9).long()
        return x * (index + 7) + index.gather(1, index)  # Its result is put where the sevens were.

    assert_replays(function, *normal((3, 1)))


def test_a_biased_deviation_in_inference_mode():
    assert_replays(torch.inference_mode()(lambda x: x.std(False)), *normal(5))


@pytest.mark.parametrize(
    "function", [lambda x: (y := x - 1).sub_(y[:, :1]), lambda x: (y := x - 1)[:, 1:].copy_(y[:, :-1])]
)
def test_a_change_of_what_it_also_reads_elsewhere_comes_out_as_in_torch(function):
    assert_replays(function, *normal((3, 64)))


def test_filling_an_expanded_tensor_writes_nothing_beyond_it():
    memory = np.zeros(64, np.float32)
    first = torch.from_numpy(memory[:1])
    assert_replays(lambda x: x + first.expand(20).fill_(1), *normal(20))
    assert not memory[1:].any()


def test_a_chain_is_one_loop_that_stores_only_its_result(monkeypatch):
    bodies = []
    monkeypatch.setattr(instructions, "address", lambda *options: bodies.append(options[1]) or jit.address(*options))
    tape_of(lambda x, y: ((x * y).exp() + x.neg()).tanh() / 2, torch.ones(3, 40), torch.ones(40))
    assert [(len(body.steps), len(body.stored)) for body in bodies] == [(6, 1)]


def test_threads_share_the_work_without_changing_a_bit():
    inputs = [torch.tensor(x, dtype=torch.float32) for x in normal((517, 130), (259, 130), 259)]
    tapes = []
    for threads in (1, 3):
        with computing(torch.device("cpu"), threads):
            tapes.append(tape_of(with_gradients(lambda *x: linear(*x).tanh().log_softmax(1)), *inputs))
    assert torch.equal(tapes[0].result, tapes[1].result)
    assert len(tapes[1].program._memory) > len(tapes[0].program._memory)  # The tables of the parts.


@pytest.mark.skipif(sys.platform != "linux", reason="forks, and lists threads")
def test_a_replay_keeps_torchs_threads_and_does_without_them_in_a_forked_child():
    code = """import os, signal, numpy, torch, rlframe.deep
torch.set_num_threads(4)
executor = rlframe.deep.Executor(object(), torch.device("cpu"), seed=0, replayable=True)
function, x = executor.compile("f", lambda x: x.neg()[: len(x) // 2].abs()), numpy.ones(2**17)
for _ in range(4):
    function(x)
torch.ones(2**18).abs()
threads = set(os.listdir("/proc/self/task"))
function(x), function(x)
assert threads <= set(os.listdir("/proc/self/task"))
if not os.fork():
    signal.alarm(30)
    torch.set_num_threads(1)
    os._exit(int((function(3 * x) != 3).any()))
assert os.wait()[1] == 0"""
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"MKL_DYNAMIC": "false"}, check=True)


@pytest.mark.parametrize(("lanes", "registers"), [(4, 32), (8, 16)], ids=["as with NEON", "as with AVX2"])
def test_narrower_vectors(monkeypatch, lanes, registers):
    monkeypatch.setattr(instructions, "LANES", lanes)
    monkeypatch.setattr(instructions, "REGISTERS", registers)
    assert_replays(with_gradients(lambda *x: linear(*x).tanh().log_softmax(1)), *normal((21, 19), (37, 19), 37))


def test_a_kernel_is_kept_on_disk_and_a_damaged_one_is_compiled_again(monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", "cache")
    load = jit.address.__wrapped__
    load(kernels.interpreter)
    (path,) = Path("cache").rglob("*.o")
    whole, written = path.read_bytes(), path.stat().st_ino
    assert load(kernels.interpreter)
    assert path.stat().st_ino == written
    path.write_bytes(whole[:-1] + b"?")
    assert load(kernels.interpreter)
    assert path.read_bytes() == whole


def test_a_replay_needs_no_numba_no_c_compiler_and_nowhere_to_write():
    code = """import sys, numpy, torch, rlframe.deep
executor = rlframe.deep.Executor(object(), torch.device("cpu"), seed=0, replayable=True)
function = executor.compile("f", lambda x: (x @ x.T).relu().sum())
results = [function(numpy.ones((20, 20))) for _ in range(3)]
print(results[-1], *executor.choices["f"].values(), "numba" in sys.modules)"""
    Path("file").touch()
    environment = {"NUMBA_CACHE_DIR": "file/cache", "PATH": ""}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True) == "8000.0 replay False\n"
