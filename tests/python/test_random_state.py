"""A generator's state, which has the forms that PyTorch's have."""

import pickle
import random
import struct

import pytest

import tallow


def twister_state(seed, left=1):
    words = random.Random(seed).getstate()[1][:624]
    raw = struct.pack("<QiiQ624Q40x", 5, left, 1, 0, *words)
    return tallow.tensor(list(raw), dtype=tallow.uint8)


def draws(generator):
    return tallow.randint(1 << 40, (3,), generator=generator).tolist()


@pytest.mark.parametrize(("device", "size"), [("cpu", 5056), ("cuda", 16)])
@pytest.mark.parametrize("count", [0, 1, 3])
def test_a_state_and_a_pickle_repeat_what_followed(device, size, count):
    generator = tallow.Generator(device).manual_seed(2**63 + 9)
    for _ in range(count):
        draws(generator)
    state, twin = generator.get_state(), pickle.loads(pickle.dumps(generator))
    assert state.shape == (size,) and twin.initial_seed() == 2**63 + 9
    assert draws(generator) == draws(twin) == draws(tallow.Generator().set_state(state))
    if device == "cuda":
        padded = tallow.cat([state.new_full((800,), 255), state])
        assert state[8] % 4 == 0 and twin.set_state(padded).get_state().equal(state)


def test_each_foreign_state_is_a_stream_of_its_own_that_can_be_resumed():
    states = [twister_state(1), twister_state(2), twister_state(1, left=7)]
    generators = [tallow.Generator().set_state(state) for state in states]
    assert all(
        each.get_state().equal(state) for each, state in zip(generators, states, strict=True)
    )
    first = [draws(each) for each in generators]
    assert len(set(map(tuple, first))) == 3
    assert draws(tallow.Generator().set_state(states[0][:5048])) == first[0]
    for device in ("cpu", "cuda"):
        generator = tallow.Generator(device).set_state(states[0])
        assert draws(generator) == first[0] and generator.initial_seed() == 5
        assert draws(generator.clone_state()) == draws(generator)


@pytest.mark.parametrize(
    "state", [twister_state(1, 0), twister_state(1, 625), twister_state(1)[:99]]
)
def test_a_bad_state_is_refused_and_changes_nothing(state):
    generator = tallow.Generator().manual_seed(3)
    with pytest.raises(RuntimeError, match="generator's state"):
        generator.set_state(state)
    assert draws(generator) == draws(tallow.Generator().manual_seed(3))
