"""A row or more for each layer: its name, its arguments, and the inputs of a call.

Among the inputs, a shape stands for random values.
"""

import numpy as np

IMAGE, MATRIX = (2, 4, 6, 5), (3, 4)


def for_each_rank(name, *args, **options):
    return [(name.format(r), args, options, [(2, 4, 6, 5, 7)[: 2 + r]]) for r in (1, 2, 3)]


def flattened(result):
    """The tensors in nested tuples and lists."""
    if isinstance(result, tuple | list):
        return [tensor for item in result for tensor in flattened(item)]
    return [] if result is None else [result]


def shares(*shape):
    return np.random.default_rng(0).random(shape)


def on(inputs, name, *args, **options):
    return [(name, args, options, inputs)]


CLASSES, PROBABILITIES = np.array([3, 0, 1]), np.linspace(0.1, 0.9, 12).reshape(MATRIX)
WEIGHTS, SIGNS = np.arange(1.0, 5.0), np.array([1.0, -1.0, -1.0])
MAXIMA = (np.ones((1, 1, 1, 1, 2)), np.array([[[[[1, 2]]]]]))

LAYERS = [
    *for_each_rank("Conv{}d", 4, 6, 3, 2, 1, 2, 2, False),
    *for_each_rank("Conv{}d", 4, 2, 2, padding="same", dilation=3, padding_mode="reflect"),
    *for_each_rank("Conv{}d", 4, 2, 3, padding=2, padding_mode="circular"),
    *for_each_rank("ConvTranspose{}d", 4, 6, 3, 2, 1, 1, 2, True, 2),
    *for_each_rank("BatchNorm{}d", 4),
    *for_each_rank("BatchNorm{}d", 4, 0.1, None, False),
    *for_each_rank("BatchNorm{}d", 4, track_running_stats=False, bias=False),
    *for_each_rank("InstanceNorm{}d", 4),
    *for_each_rank("InstanceNorm{}d", 4, 0.1, 0.3, True, True),
    *on([IMAGE[1:]], "InstanceNorm2d", 4, affine=True),
    *for_each_rank("MaxPool{}d", 2),
    *for_each_rank("MaxPool{}d", 3, 2, 1, 2, True, True),
    *for_each_rank("AvgPool{}d", 3, 2, 1, True, False),
    *on([IMAGE], "AvgPool2d", (2, 3), divisor_override=5),
    *for_each_rank("AdaptiveAvgPool{}d", 4),
    *for_each_rank("AdaptiveMaxPool{}d", 4, True),
    *on([IMAGE], "AdaptiveAvgPool2d", (None, 2)),
    *on([x[0, 0] for x in MAXIMA], "MaxUnpool1d", 2),
    *on([x[0] for x in MAXIMA], "MaxUnpool2d", 2, 1),
    *on(MAXIMA, "MaxUnpool3d", (1, 2, 2)),
    *for_each_rank("ConstantPad{}d", 1, 3.5),
    *for_each_rank("ZeroPad{}d", 2),
    *for_each_rank("ReflectionPad{}d", 2),
    *for_each_rank("ReplicationPad{}d", 2),
    *for_each_rank("CircularPad{}d", 2),
    *for_each_rank("Dropout{}d", 1.0),
    *on([IMAGE], "Dropout", 1.0),
    *on([IMAGE], "GroupNorm", 2, 4, 0.1),
    *on([IMAGE], "LayerNorm", (6, 5), 0.1),
    *on([IMAGE], "LayerNorm", 5, bias=False),
    *on([IMAGE], "Linear", 5, 3),
    *on([IMAGE], "Identity", "anything"),
    *on([IMAGE], "Flatten"),
    *on([IMAGE], "Unflatten", 2, (3, 2)),
    *on([IMAGE], "Upsample", (7, 3), mode="bilinear"),
    *on([IMAGE], "UpsamplingNearest2d", scale_factor=(2, 1.5)),
    *on([IMAGE], "UpsamplingBilinear2d", scale_factor=2),
    *on([IMAGE], "PixelShuffle", 2),
    *on([(1, 2, 4, 6)], "PixelUnshuffle", 2),
    *on([IMAGE], "Unfold", 2, 3, 1, 2),
    *on([(2, 8, 6)], "Fold", (4, 5), 2, 2, 0, 1),
    *on([CLASSES], "Embedding", 5, 3, 1, 0.5),
    *[
        row
        for name in ("ReLU", "ReLU6", "SiLU", "Hardsigmoid", "Hardswish")
        for row in on([IMAGE], name, True)
    ],
    *[
        row
        for name in ("ReLU", "Sigmoid", "LogSigmoid", "Tanh", "GELU")
        for row in on([IMAGE], name)
    ],
    *on([IMAGE], "LeakyReLU", 0.2, True),
    *on([IMAGE], "ELU", 0.5),
    *on([IMAGE], "Hardtanh", -0.5, 2.0),
    *on([IMAGE], "GELU", "tanh"),
    *on([IMAGE], "Softplus", 2.0, 3.0),
    *on([IMAGE], "Softmax", 2),
    *on([IMAGE], "Softmax"),
    *on([IMAGE[1:]], "LogSoftmax"),
    *on([IMAGE], "LogSoftmax", -1),
    *on([MATRIX, MATRIX], "L1Loss", reduction="sum"),
    *on([MATRIX, MATRIX], "MSELoss", False),
    *on([MATRIX, MATRIX], "SmoothL1Loss", None, False, beta=2.0),
    *on([MATRIX, MATRIX], "HuberLoss", "none", 2.0),
    *on([PROBABILITIES, PROBABILITIES**2], "BCELoss", WEIGHTS),
    *on([MATRIX, PROBABILITIES], "BCEWithLogitsLoss", WEIGHTS, pos_weight=WEIGHTS**2),
    *on([MATRIX, CLASSES], "NLLLoss", WEIGHTS, ignore_index=0),
    *on([MATRIX, CLASSES], "CrossEntropyLoss", WEIGHTS, None, 0, None, "sum", 0.1),
    *[row for name in ("SELU", "Mish") for row in on([IMAGE], name, True)],
    *[
        row
        for name in ("Softsign", "Tanhshrink", "Softmax2d", "Softmin")
        for row in on([IMAGE], name)
    ],
    *[row for name in ("CELU", "Hardshrink", "Softshrink") for row in on([IMAGE], name, 0.5)],
    *on([IMAGE], "Hardtanh", min_value=-0.5, max_value=2.0),
    *on([IMAGE], "Threshold", 0.5, 3.0, True),
    *on([IMAGE], "RReLU", 0.25, 0.25),
    *on([IMAGE], "PReLU"),
    *on([IMAGE], "PReLU", 4, 0.1),
    *on([IMAGE], "GLU", 2),
    *on([IMAGE], "AlphaDropout", 1.0),
    *on([IMAGE], "FeatureAlphaDropout", 0.0),
    *on([IMAGE], "ChannelShuffle", 2),
    *on([IMAGE], "LocalResponseNorm", 2, 0.5),
    *on([IMAGE], "RMSNorm", (6, 5)),
    *on([IMAGE], "RMSNorm", 5, 0.1, False),
    *for_each_rank("LPPool{}d", 2, 3, 2, True),
    *on([IMAGE], "FractionalMaxPool2d", 2, (4, 3), None, True, shares(2, 4, 2)),
    *on([(2, 4, 6, 5, 7)], "FractionalMaxPool3d", 2, None, 0.6, False, shares(2, 4, 3)),
    *on([MATRIX, (3, 5)], "Bilinear", 4, 5, 2),
    *on([IMAGE, IMAGE], "CosineSimilarity", 2),
    *on([MATRIX, MATRIX], "PairwiseDistance", 3.0, 0.1, True),
    *on([np.array([3, 0, 3, 1])], "Embedding", 5, 3, -4, scale_grad_by_freq=True),
    *on([IMAGE], "LazyLinear", 3),
    *for_each_rank("LazyConv{}d", 6, 3, 2, 1, groups=2, padding_mode="reflect"),
    *for_each_rank("LazyConvTranspose{}d", 6, 3, 2, 1, 1, 2, False),
    *for_each_rank("LazyBatchNorm{}d"),
    *for_each_rank("LazyInstanceNorm{}d"),
    *on(
        [(3, 2, 4), (5, 2, 4), (5, 2, 4), np.arange(10).reshape(2, 5) % 3 == 0],
        "MultiheadAttention",
        4,
        2,
    ),
    *on(
        [(2, 3, 4), (2, 5, 3), (2, 5, 6), None, True, shares(4, 3, 5), False],
        "MultiheadAttention",
        4,
        2,
        0.0,
        False,
        True,
        True,
        3,
        6,
        True,
    ),
    *on([MATRIX, MATRIX, MATRIX, None, False, ~np.tri(3, dtype=bool)], "MultiheadAttention", 4, 1),
    *on([(5, 2, 4), (2, 2, 3)], "RNN", 4, 3, 2, "relu", False),
    *on([(2, 5, 4)], "GRU", 4, 3, batch_first=True, bidirectional=True),
    *on([(5, 2, 4)], "LSTM", 4, 3, 2, proj_size=2),
    *on([MATRIX], "RNNCell", 4, 2, False, "relu"),
    *on([MATRIX, (3, 2)], "GRUCell", 4, 2),
    *on([(4,)], "LSTMCell", 4, 2),
    *on([(5, 2, 4), (5, 5)], "TransformerEncoderLayer", 4, 2, 6, 0.0, "gelu", norm_first=True),
    *on([MATRIX, (5, 4)], "TransformerDecoderLayer", 4, 2, 6, 0.0, bias=False),
    *on([(2, 5, 4), (2, 3, 4)], "Transformer", 4, 2, 2, 1, 6, 0.0, batch_first=True),
    *on([MATRIX, PROBABILITIES], "KLDivLoss", reduction="batchmean"),
    *on([MATRIX, 4 * PROBABILITIES], "PoissonNLLLoss", full=True),
    *on([MATRIX, MATRIX, PROBABILITIES], "GaussianNLLLoss", full=True, eps=0.3),
    *on([(3,), SIGNS], "SoftMarginLoss"),
    *on([MATRIX, PROBABILITIES], "MultiLabelSoftMarginLoss", WEIGHTS),
    *on([(3,), (3,), SIGNS], "MarginRankingLoss", 2.0),
    *on([(3,), SIGNS], "HingeEmbeddingLoss", 2.0, False),
    *on([MATRIX, MATRIX, SIGNS], "CosineEmbeddingLoss", -0.5),
    *on([MATRIX, CLASSES], "MultiMarginLoss", 2, 0.5, WEIGHTS),
    *on([(3,), np.array([2, -1, 0])], "MultiLabelMarginLoss"),
    *on([MATRIX] * 3, "TripletMarginLoss", 3.0, 1.0, 0.1, True),
    *on([MATRIX] * 3, "TripletMarginWithDistanceLoss", margin=3.0, swap=True),
    *on([(3, 4, 1, 1), CLASSES.reshape(3, 1, 1)], "NLLLoss2d"),
    *on([(5, 2, 4), CLASSES + [0, 1, 0], np.array([5, 4]), np.array([1, 2])], "CTCLoss"),
]
