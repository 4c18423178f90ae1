"""The C types that can cross into Python. python/ext/arguments.h is the other half."""

from typing import NamedTuple


class ArgumentType(NamedTuple):
    kind: str  # an argument_kind, without its prefix
    member: str  # of the union `argument`
    annotation: str
    absent: str = "0"  # for a C parameter that the Python signature leaves out


class ResultType(NamedTuple):
    wrapper: str  # the C function that makes the Python object
    annotation: str
    signals_failure: bool = True  # else only the thread's error tells


ARGUMENT_TYPES = {
    "tl_tensor *": ArgumentType("TENSOR", "tensor", "Tensor", "TL_NONE"),
    "const tl_tensor *": ArgumentType("TENSOR", "tensor", "Tensor", "TL_NONE"),
    "tl_operand *": ArgumentType("OPERAND", "tensor", "Tensor | float", "TL_NONE"),
    "tl_tensors": ArgumentType("TENSORS", "tensors", "Sequence[Tensor | None]", "TL_NO_TENSORS"),
    "tl_ints": ArgumentType("INTS", "ints", "int | Sequence[int]", "TL_NO_INTS"),
    "int": ArgumentType("INT", "integer", "int"),
    "int64_t": ArgumentType("INT64", "integer", "int"),
    "uint64_t": ArgumentType("UINT64", "bits", "int"),
    "double": ArgumentType("REAL", "real", "float"),
    "bool": ArgumentType("BOOL", "flag", "bool"),
    "tl_optional_int": ArgumentType("OPTIONAL_INT", "optional_int", "int", "TL_NO_INT"),
    "tl_optional_real": ArgumentType("OPTIONAL_REAL", "optional_real", "float", "TL_NO_REAL"),
    "const char *": ArgumentType("STRING", "string", "str"),
    "tl_dtype": ArgumentType("DTYPE", "dtype", "dtype"),
    "tl_memory_format": ArgumentType("FORMAT", "format", "memory_format"),
    "const tl_device *": ArgumentType("DEVICE", "device", "device | str | int"),
    "tl_generator *": ArgumentType("GENERATOR", "generator", "Generator"),
    "const tl_generator *": ArgumentType("GENERATOR", "generator", "Generator"),
}

# What every function that creates a tensor also takes. Neither reaches the C function.
PLACEMENT = [
    ("layout", ArgumentType("LAYOUT", "flag", "_types.layout")),
    ("pin_memory", ARGUMENT_TYPES["bool"]),
]

# Parameters of PyTorch's that change nothing here, and so do not reach it either.
INERT = {
    "sparse_grad": ArgumentType("DENSE", "flag", "bool"),
    "cudnn_enable": ARGUMENT_TYPES["bool"],
    "cudnn_enabled": ARGUMENT_TYPES["bool"],
}

RESULT_TYPES = {
    "tl_tensor *": ResultType("wrap_tensor", "Tensor"),
    "tl_tensors": ResultType("wrap_tensors", "tuple[Tensor, ...]"),
    "tl_selection": ResultType("wrap_selection", "tuple[Tensor, Tensor]"),
    "tl_generator *": ResultType("wrap_generator", "object"),
    "tl_status": ResultType("wrap_status", "None"),
    "const char *": ResultType("wrap_text", "str"),
    "const tl_device *": ResultType("wrap_device", "device"),
    "tl_dtype": ResultType("wrap_dtype", "dtype", False),
    "tl_ints": ResultType("wrap_ints", "tuple[int, ...]", False),
    "bool": ResultType("PyBool_FromLong", "bool", False),
    "int": ResultType("PyLong_FromLong", "int", False),
    "int64_t": ResultType("PyLong_FromLongLong", "int", False),
    "uint64_t": ResultType("PyLong_FromUnsignedLongLong", "int", False),
    "double": ResultType("PyFloat_FromDouble", "float", False),
    "void": ResultType("", "None", False),
}

# The names that a default may use.
CONSTANTS = {
    "bool": "TL_BOOL",
    "uint8": "TL_U8",
    "int8": "TL_I8",
    "int16": "TL_I16",
    "int32": "TL_I32",
    "int64": "TL_I64",
    "float16": "TL_F16",
    "bfloat16": "TL_BF16",
    "float32": "TL_F32",
    "float64": "TL_F64",
    "preserve_format": "TL_PRESERVE_FORMAT",
    "contiguous_format": "TL_CONTIGUOUS_FORMAT",
    "channels_last": "TL_CHANNELS_LAST",
    "channels_last_3d": "TL_CHANNELS_LAST_3D",
}
