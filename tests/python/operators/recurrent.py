"""Recurrent layers, their cells, and packing."""

import numpy as np

from .row import between, given, real, refuses, row

GATES = {"rnn_tanh": 1, "rnn_relu": 1, "lstm": 4, "gru": 3}


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def step(mode, x, state, w_ih, w_hh, *rest):
    a, b = x @ w_ih.T, state[0] @ w_hh.T
    if len(rest) >= 2:
        a, b = a + rest[0], b + rest[1]
    if mode == "lstm":
        i, f, g, o = np.split(a + b, 4, -1)
        c = sigmoid(f) * state[1] + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
        return [h @ rest[-1].T if len(rest) % 2 else h, c]
    if mode == "gru":
        (a_r, a_z, a_n), (b_r, b_z, b_n) = np.split(a, 3, -1), np.split(b, 3, -1)
        z = sigmoid(a_z + b_z)
        return [(1 - z) * np.tanh(a_n + sigmoid(a_r + b_r) * b_n) + z * state[0]]
    return [np.tanh(a + b) if mode == "rnn_tanh" else np.maximum(a + b, 0)]


def stack(mode, data, sizes, hx, params, layers, orders):
    """Over packed rows, one step of one sequence at a time."""
    finals = [part.copy() for part in (hx if mode == "lstm" else [hx])]
    starts, each = np.cumsum([0, *sizes]), len(params) // (layers * len(orders))
    for layer in range(layers):
        outputs = np.zeros((len(data), len(orders), finals[0].shape[-1]))
        for direction, order in enumerate(orders):
            run = layer * len(orders) + direction
            own = params[run * each :][:each]
            for t in range(len(sizes))[::order]:
                for i in range(sizes[t]):
                    state = step(mode, data[starts[t] + i], [part[run, i] for part in finals], *own)
                    for part, value in zip(finals, state, strict=True):
                        part[run, i] = value
                    outputs[starts[t] + i, direction] = state[0]
        data = outputs.reshape(len(data), -1)
    return [data, *finals]


def packed(mode):
    def reference(data, sizes, hx, params, has_biases, layers, dropout, train, bidirectional):
        return stack(mode, data, sizes, hx, params, layers, [1, -1][: 1 + bidirectional])

    return reference


def padded(mode):
    def reference(x, *args):
        x = x.swapaxes(0, 1) if args[-1] else x
        y, *state = packed(mode)(np.concatenate(x), [x.shape[1]] * len(x), *args[:-1])
        y = y.reshape(*x.shape[:2], -1)
        return [y.swapaxes(0, 1) if args[-1] else y, *state]

    return reference


def cell(mode):
    return lambda x, hx, *params: step(mode, x, hx if mode == "lstm" else [hx], *params)


def parameters(mode, inputs, hidden, layers=1, directions=1, bias=True, projected=0):
    width, outputs, shapes = GATES[mode] * hidden, projected or hidden, []
    for run in range(layers * directions):
        shapes += [(width, inputs if run < directions else directions * outputs), (width, outputs)]
        shapes += [(width,)] * (2 * bias) + [(projected, hidden)] * bool(projected)
    return [between(-0.6, 0.6, *shape) for shape in shapes]


def state(mode, *shape):
    return [real(*shape)] * 2 if mode == "lstm" else real(*shape)


def options(bias=True, layers=1, bidirectional=False):
    return bias, layers, 0.0, True, bidirectional


# Not an argument of the rows, which would be repeated and moved to devices.
SIZES = np.array([3, 2, 2, 1])


def sizes_for(T):
    return T.tensor(SIZES, device="cpu")


for mode in GATES:
    # 19 units fill a vector and leave a tail.
    arguments = real(5, 2, 3), state(mode, 1, 2, 19), parameters(mode, 3, 19), *options(), False
    row(mode, padded(mode), *arguments).covers("_rnn")
    arguments = state(mode, 2, 3, 2), parameters(mode, 3, 2, 1, 2, False), *options(False, 1, True)
    row(
        mode, lambda x, *rest, mode=mode: packed(mode)(x, SIZES, *rest), real(8, 3), *arguments
    ).via(lambda T, x, *rest, mode=mode: getattr(T, mode)(x, sizes_for(T), *rest))
    arguments = real(2, 3), state(mode, 2, 4), *parameters(mode, 3, 4)
    row(f"{mode}_cell", cell(mode), *arguments).covers("_rnn_cell")

STACKED = parameters("lstm", 3, 4, 2, 2, False, 2), *options(False, 2, True), True
row("lstm", padded("lstm"), real(2, 4, 3), [real(4, 2, 2), real(4, 2, 4)], *STACKED)


def reversed_gru(data, h, params):
    return stack("gru", data, SIZES, h, params, 1, [-1])


row("gru", reversed_gru, real(8, 3), real(1, 3, 2), parameters("gru", 3, 2)).via(
    lambda T, data, h, params: T._C._rnn("gru", data, [h], params, sizes_for(T), reverse=True)
).unlike_pytorch(everything="it has no such direction")


def pack(x, lengths, batch_first):
    x = x.swapaxes(0, 1) if batch_first else x
    sizes = (lengths > np.arange(lengths[0])[:, None]).sum(1)
    return np.concatenate([x[t, :size] for t, size in enumerate(sizes)]), sizes


def pad(data, batch_first, value, steps, sizes=SIZES):
    x = np.full((steps or len(sizes), sizes[0], *data.shape[1:]), value, data.dtype)
    for t, rows in enumerate(np.split(data, np.cumsum(sizes)[:-1])):
        x[t, : len(rows)] = rows
    return x.swapaxes(0, 1) if batch_first else x, (sizes > np.arange(sizes[0])[:, None]).sum(1)


def packing(T, x, lengths, batch_first):
    return T.nn.utils.rnn.pack_padded_sequence(x, lengths.cpu(), batch_first)[:2]


def padding(T, data, batch_first, value, steps):
    sequence = T.nn.utils.rnn.PackedSequence(data, sizes_for(T))
    return T.nn.utils.rnn.pad_packed_sequence(sequence, batch_first, value, steps or None)


for arguments in (real(5, 3, 2), given([4, 2, 2]), False), (real(2, 3), given([3, 1]), True):
    row("pack_padded_sequence", pack, *arguments).via(packing).covers("_pack_padded_sequence")
for arguments in (real(8, 2), False, 0.0, 0), (real(8), True, -3.0, 6):
    row("pad_packed_sequence", pad, *arguments).via(padding).covers("_pad_packed_sequence")

H, PARAMETERS = real(1, 2, 4), parameters("gru", 3, 4)
refuses(RuntimeError, "gru", real(5, 2, 6), H, PARAMETERS, *options(), False).saying(
    "input [5, 2, 6] has 6 features, but weight_ih [12, 3] needs 3"
)
refuses(RuntimeError, "gru", real(0, 2, 3), H, PARAMETERS, *options(), False).saying("with a step")
refuses(RuntimeError, "gru", real(5, 3, 3), H, PARAMETERS, *options(), False).saying(
    "the hidden state is [1, 2, 4], but must be [1, 3, 4]"
)
refuses(RuntimeError, "lstm_cell", real(2, 3), [real(2, 4)], *parameters("lstm", 3, 4)).saying(
    "the state has 1 tensors, but needs 2"
)
for lengths, complaint in {
    (2, 3): "sorted in decreasing order",
    (2, 0): "all must be positive",
    (3, 2, 1): "has 2 sequences",
}.items():
    refuses(RuntimeError, "pack_padded_sequence", real(3, 2), given(lengths), False).via(
        packing
    ).saying(complaint)
refuses(ValueError, "pad_packed_sequence", real(8), False, 0.0, 3).via(padding).saying(
    "total_length 3 does not fit"
)
