"""Writes to memory that a graph has saved: which are errors, and what backward sees of the rest."""

import itertools
import random
import threading

import numpy as np
import pytest

import tallow
import tallow.nn.functional as F
from tallow import nn
from tallow.autograd import backward_async, grad, graph
from tallow.utils.checkpoint import checkpoint

refused = {"expected_exception": RuntimeError, "match": "modified by an inplace operation"}


def leaf(*shape):
    return tallow.rand(shape, dtype=tallow.float64).add_(1).requires_grad_()


def step_with(optimizer):
    def step(values):
        values.grad = tallow.ones_like(values)
        optimizer([values], lr=0.5).step()

    return step


WRITES = {
    "arithmetic": lambda t: t.mul_(3),
    "composed": lambda t: t.frac_(),
    "copy": lambda t: t.copy_(tallow.zeros(4)),
    "random": lambda t: t.normal_(),
    "slice": lambda t: t.__setitem__(slice(1, 3), 0),
    "indices": lambda t: t.__setitem__(tallow.tensor([0, 2]), 0),
    "mask": lambda t: t.masked_fill_(t > 0, 0),
    "scatter": lambda t: t.scatter_(0, tallow.tensor([1]), 7.0),
    "out": lambda t: tallow.add(t, 1, out=t),
    "bits": lambda t: t.view(tallow.int64).zero_(),
    "sgd": step_with(tallow.optim.SGD),
    "adam": step_with(tallow.optim.Adam),
    "rprop": step_with(tallow.optim.Rprop),
}
every_write = pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)


@every_write
def test_backward_uses_the_values_from_before_a_write_through_data(write):
    x = leaf(4)
    before, loss = x.detach().clone(), x.pow(3).sum()
    write(x.data)
    assert not x.equal(before) and x._version == 1
    (slope,) = grad(loss, x, create_graph=True)
    assert slope.allclose(3 * before**2) and grad(slope.sum(), x)[0].allclose(6 * before)


@every_write
def test_the_same_write_to_the_tensor_itself_is_an_error(write):
    x = leaf(4)
    loss = x.sin().sum()
    write(x.detach())
    with pytest.raises(**refused):
        loss.backward()


@every_write
def test_any_write_is_allowed_where_mutation_is(write):
    x = leaf(4)
    before = x.detach().clone()
    with graph.allow_mutation_on_saved_tensors():
        loss = x.sin().sum()
        write(x.detach())
        assert grad(loss, x)[0].allclose(before.cos())


def test_allowed_mutation_covers_recorded_writes_and_ends_with_its_block():
    def function(x):
        h = x.exp()
        return (h * h).sum() + h.sin_().sum()

    x = leaf(3)
    with graph.allow_mutation_on_saved_tensors():
        assert tallow.autograd.gradgradcheck(function, x)
    with pytest.raises(**refused):
        function(x).backward()


def test_other_routes_to_the_memory_leave_backward_its_values():
    def assigned(x):
        other = tallow.zeros(1)
        other.data = x
        other.zero_()

    def in_inference_mode(x):
        with tallow.inference_mode():
            x.data.zero_()

    for write in (assigned, in_inference_mode, lambda x: x.untyped_storage().fill_(0)):
        x = leaf(3)
        expected, loss = x.cos(), x.sin().sum()
        write(x)
        assert not x.any() and grad(loss, x, create_graph=True)[0].allclose(expected)


def test_running_statistics_that_a_graph_saved_may_move_on():
    norm, x = nn.BatchNorm1d(2), tallow.ones(2, requires_grad=True)
    loss = (x * norm.running_var).sum()
    norm(tallow.randn(5, 2))
    assert grad(loss, x)[0].tolist() == [1, 1] != norm.running_var.tolist()


def test_a_copy_is_made_once_and_only_of_what_a_live_graph_loses():
    size = 1 << 16
    flat, x = tallow.rand(3 * size), tallow.ones(size, requires_grad=True)
    first, second = nn.Parameter(tallow.empty(0)), nn.Parameter(tallow.empty(0))
    first.data, second.data = flat[:size], flat[size : 2 * size]
    repeated = second.detach().expand(8, size)
    losses = [(x * first).sum(), (x * first).sum(), (x * repeated).sum()]

    def copies_for(write):
        before = tallow.cpu.memory_allocated()
        write()
        return (tallow.cpu.memory_allocated() - before) / x.nbytes

    expected = (2 * first + 8 * second).detach()
    assert copies_for(flat[2 * size :].zero_) == 0
    assert copies_for(flat[:1].zero_) == 1
    assert copies_for(flat[:size].zero_) == 0
    assert copies_for(flat.zero_) == 1
    assert grad(losses, x)[0].allclose(expected)
    kept = (x * first).sum()
    grad(kept, x)
    assert copies_for(flat.zero_) == 0


def test_an_optimiser_steps_one_part_of_a_flat_buffer_and_is_caught_on_its_own():
    layers = nn.ModuleList([nn.Linear(3, 3), nn.Linear(3, 3)])
    flat = nn.utils.parameters_to_vector(layers.parameters()).detach()
    nn.utils.vector_to_parameters(flat, layers.parameters())
    x = tallow.ones(1, 3, requires_grad=True)
    layers[0](x).sum().backward()
    losses = [layer(x).sum() for layer in layers]
    tallow.optim.Adam(layers[0].parameters()).step()
    assert grad(losses[1], x)[0].allclose(layers[1].weight.sum(0))
    with pytest.raises(**refused):
        losses[0].backward()


def test_many_overlapping_parts_of_a_flat_buffer_keep_their_values_through_writes():
    rng, flat, x = random.Random(0), tallow.arange(600.0), leaf()

    def any_part():
        start = rng.randrange(600)
        return flat[start : start + rng.choice([1, 3, 40])]

    graphs = []
    for _ in range(3000):
        part, choice = any_part(), rng.random()
        if choice < 0.6:
            graphs.append(((x * part).sum(), part.sum().item()))
        elif choice < 0.8 and graphs:
            graphs.pop(rng.randrange(len(graphs)))
        else:
            part.data.add_(1)
    assert len(graphs) > 1000
    assert [grad(loss, x)[0].item() for loss, _ in graphs] == [total for _, total in graphs]


@pytest.mark.parametrize("dtypes", [["float64"], ["float64", "float32"], ["float16", "float64"]])
def test_a_graph_outlives_conversions_of_its_module(dtypes):
    layer, x, seen = nn.Linear(2, 1), tallow.tensor([[2.0, 3.0]], requires_grad=True), []
    layer.weight.register_hook(lambda grad: grad * 2)
    layer.weight.register_post_accumulate_grad_hook(lambda weight: seen.append(weight.grad.dtype))
    loss, weights = layer(x).sum(), layer.weight.tolist()
    for dtype in dtypes:
        layer.to(getattr(tallow, dtype))
    loss.backward()
    assert layer.weight.grad.tolist() == [[4, 6]] and x.grad.tolist() == weights
    assert seen == [layer.weight.dtype]


def test_a_graph_does_not_outlive_a_change_of_its_leafs_shape():
    x = leaf(2)
    loss = (x * 2).sum()
    x.data = tallow.ones(3, dtype=x.dtype)
    with pytest.raises(RuntimeError, match=r"another shape, \[3\], after .* with \[2\]"):
        loss.backward()


@pytest.mark.parametrize(
    ("write", "written"),
    [
        ("view.fill_(value)", np.s_[:]),
        ("view[:, 1:] = value", np.s_[:, 1:]),
        ("view[[2, 0], [0, 1]] = value", np.s_[[2, 0], [0, 1]]),
        ("view[:, mask] = value", np.s_[:, 0]),
        ("view.masked_fill_(mask, value)", np.s_[:, 0]),
        ("view.index_fill_(0, tallow.tensor([-1, 1]), value)", np.s_[1:]),
    ],
)
@pytest.mark.parametrize(
    "overlapping",
    ["y[1:5:3].expand(3, 2)", "y[1:5].unfold(0, 2, 1)", "y[:4].unfold(0, 2, 1)[::-1]"],
)
def test_elements_that_share_memory_can_be_filled(overlapping, write, written):
    x, value = leaf(6), tallow.tensor(9.0, dtype=tallow.float64, requires_grad=True)
    y, mask = x * 2, tallow.tensor([True, False])
    is_written = np.isin(range(6), eval(overlapping, {"y": tallow.arange(6)}).numpy()[written])
    exec(write, {"view": eval(overlapping), "value": value, "mask": mask, "tallow": tallow})
    assert y.tolist() == np.where(is_written, 9, 2 * x.detach().numpy()).tolist()
    of_x, of_value = grad(y.sum(), [x, value])
    assert of_x.tolist() == (2 * ~is_written).tolist() and of_value == is_written.sum()


def test_a_fill_of_shared_memory_is_refused_where_any_write_is():
    with pytest.raises(RuntimeError, match="a leaf"):
        leaf(4).unfold(0, 2, 1).zero_()
    with pytest.raises(RuntimeError, match="read-only"):
        tallow.from_numpy(np.broadcast_to(np.ones(2), (3, 2)))[[0]] = 0
    with pytest.raises(RuntimeError, match="more than one element"):
        tallow.ones(4).unfold(0, 2, 1).add_(1)


def test_an_unrecorded_write_is_an_error_exactly_if_it_meets_a_saved_element():
    rng, outcomes = random.Random(0), set()

    def any_view(base):
        for dim in range(3):
            start, stop = sorted(rng.sample(range(base.size(dim) + 1), 2))
            base = base.movedim(dim, 0)[start:stop][:: rng.choice([1, 2, 3, -1, -2])].movedim(
                0, dim
            )
        return base.permute(rng.sample(range(3), 3))

    for _ in range(500):
        memory, x = tallow.ones(120), tallow.ones((), requires_grad=True)
        saved, written = (any_view(memory.view(rng.sample([4, 5, 6], 3))) for _ in range(2))
        loss = (x * saved).sum()
        written.zero_()
        outcomes.add(is_intact := bool(saved.all()))
        if is_intact:
            assert grad(loss, x)[0] == saved.numel()
        else:
            with pytest.raises(**refused):
                loss.backward()
    assert outcomes == {False, True}


def test_large_interleaved_parts_are_told_apart():
    memory, x = tallow.ones(300, 400, 2), tallow.ones((), requires_grad=True)
    loss = (x * memory[..., 0]).sum()
    memory[::7, ::3, 1] = 0
    assert grad(loss, x)[0] == 300 * 400


def test_a_recorded_write_to_any_part_of_the_tensor_is_an_error_that_names_both_lines():
    h = leaf(4) * 1
    y = h[:2].sin()
    h[2:].mul_(2)
    with pytest.raises(RuntimeError, match=r"(?s)h\[:2\]\.sin\(\).*by mul_.*h\[2:\]\.mul_\(2\)"):
        y.sum().backward()


def test_a_write_that_fails_spoils_nothing():
    x = leaf(3)
    loss = x.sin().sum()
    with pytest.raises(IndexError):
        x.detach()[tallow.tensor([5])] = 0
    assert grad(loss, x)[0].allclose(x.cos())


def test_increment_version_reports_a_write_through_numpy():
    x, y = leaf(3), leaf(3)
    losses, versions = [x.sin().sum(), y.sin().sum()], (x._version, y._version)
    graph.increment_version(x)
    graph.increment_version([x, y])
    assert (x._version, y._version) == (versions[0] + 2, versions[1] + 1)
    for loss in losses:
        with pytest.raises(**refused):
            loss.backward()
    with pytest.raises(TypeError, match="expected a Tensor"):
        graph.increment_version(3)


def test_what_waits_on_the_cpu_is_safe_from_writes():
    x = leaf(3)
    with graph.save_on_cpu():
        expected, loss = x.cos(), x.sin().sum()
    x.data.zero_()
    assert grad(loss, x)[0].allclose(expected)


@pytest.mark.parametrize("reentrant", [True, False])
def test_a_checkpointed_layer_may_mask_its_weight_at_every_call(reentrant):
    x, weight, mask = leaf(2, 3), leaf(3, 3), tallow.eye(3)

    def layer(h):
        weight.data *= mask
        return F.linear(h, weight).sin()

    expected = grad(layer(layer(x)).sum(), x)[0]
    loss = checkpoint(lambda h: layer(layer(h)), x, use_reentrant=reentrant).sum()
    x.data.zero_()
    loss.backward()
    assert x.grad.allclose(expected)


def test_writers_on_other_threads_never_reach_a_running_pass():
    size = 1 << 18
    for _ in range(30):
        weight, x = tallow.ones(size), tallow.ones(size, requires_grad=True)
        loss = sum((x * weight).sum() for _ in range(3))
        halves = weight.data.chunk(2)
        writers = [threading.Thread(target=half.fill_, args=(7,)) for half in halves]
        future = backward_async(loss)
        for action in itertools.chain((w.start for w in writers), (w.join for w in writers)):
            action()
        future.wait()
        assert x.grad.eq(3).all() and weight.eq(7).all()
