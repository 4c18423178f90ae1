"""Each rank holds data-parallel training to one process that trains on the whole batch."""

import copy
import gc
import itertools
import os
import weakref
from contextlib import nullcontext

import pytest

import tallow
import tallow.distributed as dist
from on_ranks import assert_close, values_of
from tallow import nn
from tallow.nn.parallel import DistributedDataParallel
from tallow.utils.checkpoint import checkpoint


def network(seed):
    """The gradient of the first linear layer is large enough to be averaged where it lies."""
    tallow.manual_seed(seed)
    layers = [nn.Conv2d(2, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten()]
    layers += [nn.Linear(512, 260), nn.BatchNorm1d(260, affine=False), nn.Linear(260, 3)]
    return nn.Sequential(*layers).double()


def assert_same_grads(actual, expected):
    for (name, mine), theirs in zip(actual.named_parameters(), expected.parameters(), strict=True):
        assert (mine.grad is None) == (theirs.grad is None), name
        if mine.grad is not None:
            assert_close(mine.grad, theirs.grad)


def train_like_one_process(rank, size, prepare, **options):
    whole = network(0)
    own = prepare(nn.SyncBatchNorm.convert_sync_batchnorm(network(rank)))
    model, device = DistributedDataParallel(own, **options), own[0].weight.device
    optimisers = [tallow.optim.SGD(m.parameters(), 0.05, momentum=0.9) for m in (whole, model)]
    for step in range(3):
        batch = values_of(step, 4 * size, 2, 8, 8)
        for optimiser in optimisers:
            optimiser.zero_grad(set_to_none=step == 1)
        whole(batch).sin().mean().backward()
        model(batch.chunk(size)[rank].to(device)).sin().mean().backward()
        for optimiser in optimisers:
            optimiser.step()
    for name, expected in whole.state_dict().items():
        assert_close(own.state_dict()[name], expected)
    for parameter in own.parameters():
        first = parameter.detach().cpu().clone()
        dist.broadcast(first, 0)
        assert_close(parameter, first, 0)


def check_training_matches_one_process(rank, size):
    train_like_one_process(rank, size, lambda model: model)


def check_so_does_training_with_tiny_buckets_and_mixed_layouts(rank, size):
    layout = tallow.contiguous_format if rank % 2 else tallow.channels_last
    train_like_one_process(rank, size, lambda m: m.to(memory_format=layout), bucket_cap_mb=0)


def check_so_does_training_on_another_device(rank, size):
    tallow.backends.load_module(os.environ["SEALED_MODULE"])
    train_like_one_process(rank, size, lambda model: model.to("sealed"))


def check_training_under_autocast_matches_one_process(rank, size):
    whole = network(0).float()
    own = nn.SyncBatchNorm.convert_sync_batchnorm(network(rank).float())
    batch = values_of(0, 4 * size, 2, 8, 8).float()
    model = DistributedDataParallel(own)
    with tallow.autocast("cpu", tallow.float16):
        expected, actual = whole(batch), model(batch.chunk(size)[rank])
        assert actual.dtype == tallow.float16
        for result in expected, actual:
            result.float().sin().mean().backward()
    mine, theirs = (tallow.cat([p.grad.flatten() for p in m.parameters()]) for m in (own, whole))
    assert mine.dtype == tallow.float32 and (mine - theirs).norm() < 0.02 * theirs.norm()


class Branches(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        tallow.manual_seed(1)
        self.layers = nn.ModuleList(nn.Linear(width, width) for _ in range(4))
        self.double()

    def forward(self, x, chosen):
        for position in chosen:
            x = self.layers[position](x).tanh()
        return {"loss": [x.square().sum()]}


def loss_of(model, rank, chosen):
    width = next(model.parameters()).size(0)
    return model(values_of(rank, 2, width).requires_grad_(), chosen)["loss"][0] * 1


def check_parameters_that_some_ranks_skip(rank, size):
    for width in (4, 400):
        whole, model = Branches(width), DistributedDataParallel(Branches(width))
        for plan in ([[0], [1, 2]], [[2], []], [[0, 0], [0]]):
            for r in range(size):
                (loss_of(whole, r, plan[r % 2]) / size).backward()
            loss_of(model, rank, plan[rank % 2]).backward()
            assert_same_grads(model, whole)
        assert model.module.layers[3].weight.grad is None


def check_no_sync_adds_up_locally(rank, size):
    whole, model, alone = Branches(), DistributedDataParallel(Branches()), Branches()
    with model.no_sync():
        loss_of(model, rank, [rank % 2]).backward()
    loss_of(alone, rank, [rank % 2]).backward()
    assert_same_grads(model, alone)
    loss_of(model, rank, [2]).backward()
    for r in range(size):
        ((loss_of(whole, r, [r % 2]) + loss_of(whole, r, [2])) / size).backward()
    assert_same_grads(model, whole)


def check_join_lets_ranks_run_different_numbers_of_steps(rank, size):
    def steps_of(r):
        return 1 + (2 * r) % 3

    whole, model = Branches(), DistributedDataParallel(Branches())
    optimisers = [tallow.optim.SGD(m.parameters(), 0.1, momentum=0.5) for m in (whole, model)]
    for step in range(max(map(steps_of, range(size)))):
        optimisers[0].zero_grad()
        for r in (r for r in range(size) if step < steps_of(r)):
            ((loss_of(whole, r, [0]) + loss_of(whole, r, [1, 2])) / size).backward()
        optimisers[0].step()
    with model.join():
        for _ in range(steps_of(rank)):
            optimisers[1].zero_grad()
            with tallow.no_grad():
                loss_of(model, rank, [3])
            with model.no_sync():
                loss_of(model, rank, [0]).backward()
            loss_of(model, rank, [1, 2]).backward()
            optimisers[1].step()
    for actual, expected in zip(model.parameters(), whole.parameters(), strict=True):
        assert_close(actual, expected)


def check_buffers_advance_after_rank_zero_has_joined(rank, size):
    model = DistributedDataParallel(nn.BatchNorm1d(2).double())
    with model.join():
        for step in range(4 if rank == size - 1 else 1):
            model(values_of(step, 3, 2)).sum().backward()
    alone = nn.BatchNorm1d(2).double()
    for step in range(4):
        alone(values_of(step, 3, 2))
    for actual, expected in zip(model.buffers(), alone.buffers(), strict=True):
        assert_close(actual, expected)


def check_a_rank_that_joined_between_averages_still_follows(rank, size):
    whole, model = Branches(), DistributedDataParallel(Branches())
    (2 * loss_of(whole, 0, [0]) / size).backward()
    with model.join():
        for step in range(1 if rank else 2):
            model.require_backward_grad_sync = step == 1
            loss_of(model, rank, [0]).backward()
    assert_same_grads(model, whole)


def check_join_can_raise_on_every_rank_instead(rank, size):
    model = DistributedDataParallel(Branches())
    raises = pytest.raises(RuntimeError, match=r"only ranks \[0\] of the group have inputs left")
    with raises if size > 1 else nullcontext(), model.join(throw_on_early_termination=True):
        for _ in range(1 if rank else 2):
            loss_of(model, rank, [0]).backward()
    with pytest.raises(NotImplementedError, match="divide_by"), model.join(False):
        pass


def check_a_discarded_gradient_does_not_count_as_a_use(rank, size):
    model = DistributedDataParallel(Branches())
    with model.no_sync():
        loss_of(model, rank, [0]).backward()
    model.zero_grad()
    loss_of(model, rank, [1]).backward()
    assert model.module.layers[0].weight.grad is None


def check_two_passes_a_penalty_and_thawing(rank, size):
    whole, own = Branches(), Branches()
    own.layers[1].requires_grad_(False)
    model = DistributedDataParallel(own)
    own.layers[1].requires_grad_(True)

    def run(module, r, scale):
        x = values_of(r, 2, 4).requires_grad_()
        first, second = (module(x, chosen)["loss"][0] for chosen in ([0, 1], [1, 2]))
        (slope,) = tallow.autograd.grad(first, x, create_graph=True)
        ((first + slope.square().sum()) * scale).backward()
        (second * scale).backward()

    run(model, rank, 1)
    for r in range(size):
        run(whole, r, 1 / size)
    assert_same_grads(model, whole)


class Checkpointed(Branches):
    def forward(self, x, is_reentrant):
        for position in (0, 1, 0):
            x = checkpoint(self.layers[position], x, use_reentrant=is_reentrant)
        return {"loss": [self.layers[2](x).square().sum()]}


def check_checkpointing_with_a_shared_layer(rank, size):
    whole, model = Checkpointed(), DistributedDataParallel(Checkpointed(), bucket_cap_mb=0)
    for is_reentrant in (False, True):
        loss_of(model, rank, is_reentrant).backward()
        for r in range(size):
            (loss_of(whole, r, False) / size).backward()
        assert_same_grads(model, whole)


class UsedInsideAndOut(nn.Linear):
    def forward(self, x):
        return super().forward(checkpoint(super().forward, x, use_reentrant=True))


def check_what_cannot_be_averaged_is_refused(rank, size):
    if size > 1:  # a failed pass would break the job
        return
    x = tallow.ones(2, requires_grad=True)
    with pytest.raises(RuntimeError, match="checkpoint with use_reentrant=False"):
        DistributedDataParallel(UsedInsideAndOut(2, 2))(x).sum().backward()
    model = DistributedDataParallel(nn.Linear(2, 2))
    with pytest.raises(NotImplementedError, match="gradients that have a history"):
        model(x).sum().backward(create_graph=True)
    model(x).sum().backward()
    assert model.module.bias.grad.tolist() == [1, 1]


def check_averaging_starts_before_backward_ends(rank, size):
    tallow.manual_seed(0)
    model = DistributedDataParallel(nn.Linear(512, 512, bias=False))
    x = tallow.full((1, 512), float(rank), requires_grad=True)

    def wait_for_average(grad):
        while model.module.weight.grad[-1, -1].item() != (size - 1) / 2:
            os.sched_yield()

    before = x * 1
    before.register_hook(wait_for_average)
    model(before * 1).sum().backward()


def check_a_pass_in_the_background_leaves_the_group_to_the_user(rank, size):
    whole, model = Branches(), DistributedDataParallel(Branches())
    future = tallow.autograd.backward_async(loss_of(model, rank, [0]))
    barrier = dist.barrier(async_op=True) if rank == 0 else None
    future.wait()
    barrier.wait() if barrier else dist.barrier()
    for r in range(size):
        (loss_of(whole, r, [0]) / size).backward()
    assert_same_grads(model, whole)


def check_a_broadcast_of_buffers_leaves_an_earlier_graph_its_values(rank, size):
    layer, x = nn.Linear(1, 1), tallow.ones(1, requires_grad=True)
    layer.register_buffer("scale", tallow.ones(1))
    model = nn.parallel.DistributedDataParallel(layer)
    loss = x * layer.scale.fill_(rank + 2)
    model(x.detach()).sum().backward()
    loss.backward()
    assert (layer.scale.item(), x.grad.item()) == (2, rank + 2)


def check_buffers_follow_rank_zero(rank, size):
    for options in ({}, {"broadcast_buffers": False}, {"forward_sync_buffers": False}):
        norm = nn.BatchNorm1d(2, momentum=1.0).double()
        model = DistributedDataParallel(norm, **options)
        model(values_of(rank, 5, 2)).sum().backward()
        with tallow.no_grad():
            model.eval()(values_of(rank, 5, 2))
            if rank == 0:  # alone, since nothing has changed
                copy.deepcopy(model)(model(values_of(rank, 5, 2)))
        assert_close(norm.running_mean, values_of(rank if options else 0, 5, 2).mean(0))


def check_a_dropped_wrapper_lets_go(rank, size):
    own, alone = Branches(), Branches()
    model = DistributedDataParallel(own)
    loss_of(model, rank, [0])
    watcher = weakref.ref(model)
    del model
    gc.collect()
    assert watcher() is None
    for module in (own, alone):
        loss_of(module, rank, [0]).backward()
    assert_same_grads(own, alone)


def check_sync_batch_norm_keeps_half_precision(rank, size):
    own = slice(4 * rank, 4 * rank + 4)
    for half, creates_graph in itertools.product((tallow.float16, tallow.bfloat16), (False, True)):
        batch, slopes = (values_of(seed, 4 * size, 3, 5).to(half) for seed in range(2))
        exact, whole = batch.double().requires_grad_(), nn.BatchNorm1d(3).double()
        expected = whole(exact)
        expected.backward(slopes.double())

        x, norm, saved = batch[own].clone().requires_grad_(), nn.SyncBatchNorm(3), []
        with tallow.autograd.graph.saved_tensors_hooks(
            lambda t, s=saved: s.append(t) or t, lambda t: t
        ):
            y = norm(x)
        if size > 1:  # else it is the plain norm
            assert [t.dtype for t in saved if t.shape == x.shape] == [half]
        dx, dweight = tallow.autograd.grad(
            y, (x, norm.weight), slopes[own], create_graph=creates_graph
        )
        assert (y.dtype, dx.dtype, dweight.dtype) == (half, half, tallow.float32)
        assert_close(y, expected[own], tallow.finfo(half).eps)
        assert_close(dx, exact.grad[own], tallow.finfo(half).eps)
        dist.all_reduce(dweight := dweight.detach())
        assert_close(dweight, whole.weight.grad, 1e-5)


def check_sync_batch_norm_with_uneven_batches(rank, size):
    counts = [3, 0, 1, 2][:size]
    batch, slopes = values_of(0, sum(counts), 3, 2) + 5, values_of(1, sum(counts), 3, 2)
    own = slice(sum(counts[:rank]), sum(counts[: rank + 1]))

    def run(kind, rows, creates_graph):
        norm = kind(3, momentum=None).double()
        norm.weight.data, norm.bias.data = values_of(2, 3), values_of(3, 3)
        x = batch[rows].clone().requires_grad_()
        y = norm(x)
        loss = (y.sin() * slopes[rows]).sum()
        grads = tallow.autograd.grad(loss, [x, *norm.parameters()], create_graph=creates_graph)
        second = tallow.autograd.grad(grads[0].square().sum(), x) if creates_graph else ()
        return [y, grads[0], *second], tallow.stack(grads[1:]).detach(), norm

    for creates_graph in (False, True):
        results, affine, norm = run(nn.SyncBatchNorm, own, creates_graph)
        whole_results, whole_affine, whole = run(nn.BatchNorm1d, slice(None), creates_graph)
        for actual, expected in zip(results, whole_results, strict=True):
            assert_close(actual, expected[own])
        dist.all_reduce(affine)
        assert_close(affine, whole_affine)
        assert_close(norm.running_mean, whole.running_mean)
        assert_close(norm.running_var, whole.running_var)

    with pytest.raises(ValueError, match="one value per channel"):
        nn.SyncBatchNorm(3)(tallow.ones(int(rank == 0), 3))
    with pytest.raises(RuntimeError, match=r"has shape \[3\], but input \[2, 4\] needs \[4\]"):
        nn.SyncBatchNorm(3)(tallow.ones(2, 4))
