"""Row-major images rest channels-last between convolutions, and nothing shows it."""

import io
import random
import threading

import pytest

import tallow
import tallow.nn.functional as F
from arrays import assert_close

SHAPE = (2, 6, 4, 5)


@pytest.fixture(autouse=True)
def tensor_cores(exact_and_faultless):
    tallow.backends.cudnn.allow_tf32 = True
    tallow.manual_seed(0)


def resting(values):
    """The result of a convolution, overwritten with `values`."""
    channels = values.size(1)
    weight = tallow.zeros(channels, channels, *(1,) * (values.dim() - 2), device="cuda")
    moved = values.cuda()
    return getattr(F, f"conv{values.dim() - 2}d")(moved, weight).copy_(moved)


def is_resting(tensor):
    """Taking the address restores the layout, which needs a second buffer for a moment."""
    tallow.cuda.reset_peak_memory_stats()
    tensor.data_ptr()
    return tallow.cuda.max_memory_allocated() > tallow.cuda.memory_allocated()


def numbered(shape=SHAPE):
    return tallow.arange(float(tallow.Size(shape).numel())).view(shape)


@pytest.mark.parametrize("shape", [(2, 3, 7), SHAPE, (1, 6, 4, 5), (2, 3, 2, 3, 4)])
def test_a_result_rests_but_has_the_strides_and_the_bytes_of_row_major(shape):
    x = resting(numbered(shape))
    assert x.is_contiguous() and is_resting(x) and not is_resting(x)
    assert tallow.from_dlpack(x).flatten().tolist() == list(range(x.numel()))


@pytest.mark.parametrize("setting", ["deterministic", "allow_tf32", "enabled"])
def test_nothing_rests_without_tensor_cores_or_in_deterministic_mode(setting):
    setattr(tallow.backends.cudnn, setting, setting == "deterministic")
    assert not is_resting(resting(numbered()))


LAYERS = {
    "norm": lambda x: F.batch_norm(x, None, None, training=True).relu_(),
    "group norm": lambda x: F.group_norm(x, 2),
    "residual": lambda x: F.silu(x) + x,
    "gate": lambda x: x * x.mean((2, 3), keepdim=True).sigmoid(),
    "max pool": lambda x: F.max_pool2d(x, 2),
    "average pool": lambda x: F.avg_pool2d(x, 2),
    "upsample": lambda x: F.interpolate(x, scale_factor=2, mode="bilinear"),
    "cat": lambda x: tallow.cat([x, x[:, 1:3] * 2], 1),
    "cast": lambda x: x.double(),
    "softmax": lambda x: x.softmax(1),
}


@pytest.mark.parametrize("name", LAYERS)
def test_the_layers_between_convolutions_keep_it_resting(name):
    values = tallow.randn(SHAPE)
    x = resting(values)
    actual, expected = LAYERS[name](x), LAYERS[name](values)
    actual.sum()
    assert is_resting(actual) and is_resting(x)
    assert actual.stride() == expected.stride()
    assert_close(actual, expected, tolerance=1e-5)


def random_view(rng):
    def sliced(x):
        dim = rng.randrange(x.dim())
        start = rng.randrange(x.size(dim))
        return lambda x: x[(slice(None),) * dim + (slice(start, None, 1 + start % 2),)]

    def permuted(x):
        order = rng.sample(range(x.dim()), x.dim())
        return lambda x: x.permute(order)

    def reshaped(x):
        count = x.numel()
        first = rng.choice([n for n in range(1, count + 1) if count % n == 0])
        return lambda x: x.reshape(first, 1, -1)

    def strided(x):
        strides, offset = [rng.choice([4, 7, 21, 50]), rng.choice([1, 5, 20])], rng.randrange(80)
        return lambda x: x.as_strided((2, 3), strides, offset)

    model, steps = numbered(), []
    for make in [rng.choice([sliced, strided]), *rng.choices([sliced, permuted, reshaped], k=2)]:
        steps.append(make(model))
        model = steps[-1](model)
    return lambda x: steps[2](steps[1](steps[0](x)))


@pytest.mark.parametrize("seed", range(10))
def test_any_view_reads_and_writes_the_same_elements(seed):
    rng = random.Random(seed)
    for _ in range(30):
        expected = numbered()
        actual, read, write = resting(expected), random_view(rng), random_view(rng)
        assert tallow.equal((read(actual) + 1).cpu(), read(expected) + 1)
        for x in (actual, expected):
            write(x).fill_(-1)
        assert tallow.equal(actual.cpu(), expected)


def saved_and_loaded(x):
    tallow.save(x, file := io.BytesIO())
    file.seek(0)
    return tallow.load(file)


def written_by_mask(x):
    x[x % 3 == 0] = -1
    return x


def copied_within(x):
    x[0].copy_(x.view(2, -1)[1].view(x.shape[1:]).flip(0))
    x[1, 0, 0].copy_(x.view(-1)[18:23])
    return x


USES = {
    "save": saved_and_loaded,
    "bits": lambda x: x.view(tallow.int32) + 1,
    "index": lambda x: x[:, [4, 0]],
    "gather": lambda x: x.gather(1, x.long() % 6),
    "mask": written_by_mask,
    "within": copied_within,
    "flip": lambda x: x.flip(1, 3),
    "sort": lambda x: x.sort(1, descending=True).indices,
    "product": lambda x: x.flatten(2) @ x.flatten(2).mT,
    "indices": lambda x: F.max_pool2d(x, 2, return_indices=True)[1],
    "argmax": lambda x: (x % 7).argmax(1),
    "random": lambda x: (tallow.manual_seed(1), x.uniform_())[1],
}


@pytest.mark.parametrize("name", USES)
def test_other_uses_see_row_major(name):
    assert tallow.equal(USES[name](resting(numbered())).cpu(), USES[name](numbered()))


def test_a_write_is_not_lost_when_another_thread_restores_the_storage():
    for _ in range(20):
        x = resting(tallow.zeros(2, 8, 64, 80))
        reader = threading.Thread(target=x[1].cpu)
        reader.start()
        for _ in range(3):
            x[0].add_(1)
        reader.join()
        assert x[0].min().item() == 3


def test_a_row_major_network_is_transposed_only_at_its_input(run_on_gpu):
    script = """from tallow import nn
units = [(nn.Conv2d(8, 8, 1), nn.BatchNorm2d(8), nn.ReLU()) for _ in range(6)]
model = nn.Sequential(*(layer for unit in units for layer in unit)).cuda()
model(tallow.randn(2, 8, 4, 4, device="cuda")).square().mean().backward()
"""
    log = run_on_gpu(script, TALLOW_VERBOSE="1").stderr
    assert log.count("cudnn: copy") == 2
