"""The profiler's schedules and events, and FlopCounterMode's counts, beside PyTorch's."""

import importlib
import itertools

import pytest
import torch

import tallow


def on_both(program):
    assert program(tallow) == program(torch)


def counter(T, **options):
    module = importlib.import_module(f"{T.__name__}.utils.flop_counter")
    return module.FlopCounterMode(display=False, **options)


def counts_of(mode):
    counts = mode.get_flop_counts().items()
    return {name: {str(key): n for key, n in each.items()} for name, each in counts if each}


def network(T):
    nn = T.nn

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.convs = nn.ModuleList(nn.Conv2d(16, 16, 3, padding=1) for _ in range(2))
            self.norm = nn.BatchNorm2d(16)

        def forward(self, x):
            return (self.convs[1](self.norm(self.convs[0](x)).relu()) + x).relu()

    stem = nn.Conv2d(3, 16, 5, stride=2, bias=False)
    up = nn.ConvTranspose2d(16, 4, 3, stride=2)
    return nn.Sequential(stem, Block(), up, nn.Flatten(), nn.Linear(4 * 29 * 29, 32))


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize("trains", [True, False])
def test_counts_by_module(device, trains):
    def program(T):
        model = network(T).to(device).train(trains)
        # PyTorch loses track of a module whose input needs no gradient, or is a leaf.
        x = T.ones(2, 3, 32, 32, device=device, requires_grad=trains) * 2
        with counter(T) as mode, T.set_grad_enabled(trains):
            y = model(x)
            if trains:
                y.sum().backward()
        return counts_of(mode), mode.get_total_flops()

    on_both(program)


@pytest.mark.parametrize(
    ("work", "shapes"),
    [
        (lambda T, a, b: a @ b, [(2, 1, 3, 4), (5, 4, 6)]),
        (lambda T, a, b: a @ b, [(2, 3, 4), (4, 6)]),
        (lambda T, a, b, c: T.addmm(a, b, c, alpha=2), [(3, 5), (3, 4), (4, 5)]),
        (lambda T, a, b, c: T.baddbmm(a, b, c), [(2, 3, 5), (2, 3, 4), (2, 4, 5)]),
        (lambda T, a, b: T.einsum("bij,bkj->bik", a, b), [(2, 3, 4), (2, 5, 4)]),
        (lambda T, x, w: T.conv1d(x, w, dilation=2), [(2, 3, 9), (4, 3, 3)]),
        (lambda T, x, w: T.conv3d(x, w, stride=2), [(1, 2, 5, 6, 7), (3, 2, 1, 2, 3)]),
        (lambda T, x, w: T.conv2d(x, w.detach(), groups=4), [(2, 4, 6, 6), (8, 1, 3, 3)]),
        (
            lambda T, *qkv: T.nn.functional.scaled_dot_product_attention(*qkv, is_causal=True),
            [(2, 3, 5, 4), (2, 3, 7, 4), (2, 3, 7, 6)],
        ),
        (
            lambda T, x: T.nn.MultiheadAttention(8, 2, device=x.device)(x, x, x)[0],
            [(5, 2, 8)],
        ),
        (lambda T, x, h: T.nn.GRU(8, 6, device=x.device)(x, h)[0], [(5, 2, 8), (1, 2, 6)]),
    ],
)
def test_totals_forward_and_backward(work, shapes):
    def program(T, device):
        tensors = [T.ones(shape, device=device, requires_grad=True) for shape in shapes]
        with counter(T) as forward:
            y = work(T, *tensors)
        with counter(T) as backward:
            y.sum().backward()
        return forward.get_total_flops(), backward.get_total_flops()

    # On the CPU, PyTorch counts nothing for its fused attention.
    assert program(tallow, "cpu") == program(tallow, "meta") == program(torch, "meta")


def test_a_checkpoint_counts_its_second_forward_pass():
    def program(T):
        checkpoint = importlib.import_module(f"{T.__name__}.utils.checkpoint").checkpoint
        model, x = network(T), T.ones(2, 3, 32, 32, requires_grad=True)
        with counter(T) as mode:
            checkpoint(model, x * 2, use_reentrant=True).sum().backward()
        return mode.get_total_flops(), counts_of(mode)["Sequential.2"]

    on_both(program)


def test_schedules():
    def program(T):
        names = "wait", "warmup", "active", "repeat", "skip_first", "skip_first_wait"
        choices = itertools.product((0, 2), (1, 2), (1, 3), (0, 2), (0, 3), (0, 1))
        made = (T.profiler.schedule(**dict(zip(names, each, strict=True))) for each in choices)
        return [[schedule(step).name for step in range(20)] for schedule in made]

    on_both(program)


@pytest.mark.filterwarnings("ignore:.*Profiler clears events")
@pytest.mark.parametrize("acc_events", [False, True])
def test_each_cycle_has_its_own_steps(acc_events):
    def program(T):
        seen, model, x = [], network(T), T.ones(2, 3, 32, 32)
        keys = "ProfilerStep*", "aten::conv2d", "aten::linear", "ConvolutionBackward0", "pass"

        def look(profiler):
            calls = {row.key: row.count for row in profiler.key_averages()}
            seen.append((profiler.step_num, [calls[key] for key in keys]))

        schedule = T.profiler.schedule(wait=1, warmup=1, active=2)
        with T.profiler.profile(
            schedule=schedule, on_trace_ready=look, acc_events=acc_events
        ) as profiler:
            for _ in range(11):
                with T.profiler.record_function("pass"):
                    model(x).sum().backward()
                profiler.step()
        return seen

    on_both(program)


def test_shapes_flops_and_memory():
    def program(T):
        x, w, a = T.ones(2, 3, 34, 34), T.ones(8, 3, 3, 3, requires_grad=True), T.ones(64, 64)
        with T.profiler.profile(record_shapes=True, with_flops=True, profile_memory=True) as found:
            kept = T.conv2d(x, w), T.mm(a, a), T.mm(a[:32], a), T.mm(a, a)
        assert len(kept) == 4
        rows = found.key_averages(group_by_input_shape=True)
        return [
            (row.key, row.count, row.input_shapes[:2], row.flops, row.cpu_memory_usage)
            for row in rows
            if row.key in ("aten::conv2d", "aten::mm")
        ]

    on_both(program)
