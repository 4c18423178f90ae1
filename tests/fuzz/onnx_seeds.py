"""A small ONNX model for each kind of operator, on an input `x` of [1, 4, 4, 4]."""

import ast
import math
import struct
from collections.abc import Iterator

# Nodes are separated by ";", and the last one's outputs are the graph's. An operand is a name, or
# makes an initializer: float32 of a (shape,), int64 from a [list] or a number, and float32 from
# either if it has a point. "_" is left out.
GRAPHS = """
Conv x (8,2,3,3) (8,) > c group=2 pads=[1,0,1,2] strides=[1,2] dilations=[1,1]; Relu c > y
ConvTranspose x (4,2,3,3) (2,) > y strides=[2,2] output_padding=[1,1] pads=[1,1,1,1]
ConvTranspose x (4,2,3,3) (2,) > y strides=[2,2] output_shape=[8,9] auto_pad='SAME_LOWER'
DeformConv x (2,4,2,2) (1,8,3,3) (2,) (1,4,3,3) > y
MaxPool x > y i kernel_shape=[2,3] pads=[0,1,1,0] ceil_mode=1 strides=[2,2]
MaxPool x > y kernel_shape=[2,2] dilations=[2,1]
AveragePool x > y kernel_shape=[2,2] auto_pad='SAME_UPPER' count_include_pad=1
GlobalAveragePool x > a; GlobalMaxPool x > b; Sum a b x > y
Reshape x [1,4,16] > a; Col2Im a [5,5] [2,2] > y pads=[0,0,0,0]
BatchNormalization x (4,) (4,) (4,) (4,) > y m v training_mode=1 momentum=0.5
Identity (4,) > w; BatchNormalization x w w w w > y
Reshape x [0,2,-1] > a; InstanceNormalization a [1.,1.] [0.,0.] > b; Shape x > s; Reshape b s > c; Mul c (4,1,1) > y
GroupNormalization x (4,) (4,) > a num_groups=2; RMSNormalization a (4,) > y axis=-1
LayerNormalization x (4,4) (4,) > y m s axis=2
ReduceMean x > m axes=[-1]; Sub x m > d; Pow d 2. > p; ReduceMean p > v axes=[-1]; Add v .1 > e; Sqrt e > r; Div d r > n; Add n (4,) > y
LRN x > a size=2; LpNormalization a > y p=1
Div x 1.41421356 > d; Erf d > e; Add e 1. > f; Mul x f > p; Mul p .5 > y
Sigmoid x > s; Mul x s > a; Clip a 0. 6. > b; PRelu b (4,1,1) > c; HardSigmoid c > y alpha=0.2
Cast x > i to=7; Mod i 3 > m fmod=1; Div m 2 > d; Pow d 2 > p; BitwiseOr p 1 > y
IsInf x > a; Where a x (4,) > b; Mean b x > c; CastLike c 1 > y
Dropout x .5 1 > a m; RandomNormalLike a > y
MatMul x (4,3) > a; Add a (3,) > b; Flatten b > c axis=3; Gemm c (2,3) (2,) > y transB=1 alpha=2.
Einsum x (4,4) > y equation='...i,ij'
Attention x x x (4,4) > y is_causal=1 scale=0.5
Resize x _ [1.,1.,2.,2.] > y mode='nearest' nearest_mode='floor' coordinate_transformation_mode='asymmetric'
Resize x _ _ [3,7] > y mode='cubic' axes=[2,3] antialias=1 keep_aspect_ratio_policy='not_larger'
Resize x _ _ [1,4,3,7] > y mode='linear' coordinate_transformation_mode='align_corners'
AffineGrid (1,2,3) [1,4,3,3] > g; GridSample x g > y mode='cubic' padding_mode='reflection'
RoiAlign x (1,4) [0] > y output_height=2 output_width=2
NonMaxSuppression (1,3,4) (1,2,3) 2 .5 0. > y center_point_box=1
Shape x > s start=1; ConstantOfShape s > z; Size z > n; Range 0 n 8 > y
Unsqueeze x [0,-1] > a; Squeeze a [1] > b; Transpose b > y perm=[4,3,2,1,0]
Expand x [2,1,1,1] > a; Tile a [1,1,2,1] > b; Concat a b > c axis=2; Split c [5,7] > y z axis=2
Split x > a b c axis=1 num_outputs=3; Slice a [3,0] [0,9] [2,3] [-1,2] > y
Pad x [0,0,1,2,0,0,2,1] > a mode='reflect'; Pad a [5,-1] _ [1] > b mode='wrap'; Pad b [1,1] 2. [0] > y
DepthToSpace x > a blocksize=2; SpaceToDepth a > b blocksize=2; Trilu b 1 > y
Gather x 0 > a; Gather a [1,-1] > b axis=1; ArgMax b > i select_last_index=1; GatherElements b i > c; ScatterElements b i c > y reduction='mul'
Reshape [0,1,0,-1] [2,2] > i; GatherND x i > a; ScatterND x i a > b; ScatterND b i a > y reduction='add'
ReduceMax x [1] > a keepdims=0; ReduceL2 a > b noop_with_empty_axes=1; TopK b [2] > c i; NonZero c > y
CumSum x 1 > a exclusive=1 reverse=1; Softmax a > b axis=1; ReduceLogSumExp b > y
Squeeze x > a; LSTM a (2,8,4) (2,8,2) (2,16) [4,1,2,3] (2,4,2) > y h c direction='bidirectional'
Squeeze x > a; GRU a (1,6,4) (1,6,2) (1,12) [4,1,2,3] > y h layout=1
Squeeze x > a; RNN a (1,2,4) (1,2,2) > y direction='reverse'
Constant > c value_ints=[1]; If c > y then_branch=... else_branch=...
"""  # noqa: E501


def varint(value: int) -> bytes:
    value %= 2**64
    return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + varint(value >> 7)


def field(number: int, value: int | float | str | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    if isinstance(value, float):
        return varint(number << 3 | 5) + struct.pack("<f", value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def initializer(name: str, text: str) -> bytes:
    value = ast.literal_eval(text)
    if isinstance(value, tuple):
        shape, count = value, math.prod(value)
        data = field(2, 1) + field(9, struct.pack(f"<{count}f", *(i % 3 for i in range(count))))
    else:
        shape, numbers = ((len(value),), value) if isinstance(value, list) else ((), [value])
        dtype, number = (1, 4) if "." in text else (7, 7)
        data = field(2, dtype) + b"".join(field(number, each) for each in numbers)
    return field(5, b"".join(field(1, size) for size in shape) + data + field(8, name))


def attribute(name: str, text: str) -> bytes:
    value = ast.literal_eval(text)
    if isinstance(value, list):
        kind, data = 7, field(8, b"".join(map(varint, value)))
    elif value is ...:
        kind, data = 5, field(6, graph("Add x (4,) > t"))
    else:
        kind, number = {float: (1, 2), int: (2, 3), str: (3, 4)}[type(value)]
        data = field(number, value)
    return field(5, field(1, name) + field(20, kind) + data)


def graph(text: str) -> bytes:
    made = b""
    for line in text.split("; "):
        operator, *words = line.split()
        arrow = words.index(">")
        outputs = [word for word in words[arrow + 1 :] if "=" not in word]
        node = field(4, operator) + b"".join(field(2, name) for name in outputs)
        for word in words[:arrow]:
            is_name = word == "_" or word.isalpha()
            name = word.strip("_") if is_name else f"{'m.' * ('(' in word)}{len(made)}"
            made += b"" if is_name else initializer(name, word)
            node += field(1, name)
        node += b"".join(attribute(*word.split("=")) for word in words if "=" in word)
        made += field(1, node)
    return made + b"".join(field(12, field(1, name)) for name in outputs)


def model(body: bytes) -> bytes:
    shape = field(1, field(1, 1)) + field(1, field(2, "any")) * 3
    x = field(11, field(1, "x") + field(2, field(1, field(1, 1) + field(2, shape))))
    return field(1, 10) + field(7, body + x) + field(8, field(2, 23))


def models() -> Iterator[bytes]:
    for text in GRAPHS.strip().splitlines():
        yield model(graph(text))
    notes = {"location": "missing/data", "offset": "0", "length": "4"}
    external = b"".join(field(13, field(1, key) + field(2, value)) for key, value in notes.items())
    yield model(field(5, field(2, 1) + field(8, "w") + field(14, 1) + external))
