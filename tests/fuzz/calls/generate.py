"""Writes the calls that fuzz_calls chooses from, as C: generate.py OUTPUT.

They come from the public headers, so a new operator is fuzzed without an edit here.
"""

import re
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[3]
sys.path += [str(ROOT / "tools/generate_binding"), str(Path(__file__).parent)]

from fitting import FITTING  # noqa: E402

from declarations import (  # noqa: E402
    CParameter,
    read_c_parameters,
    read_headers,
    read_structs,
    split_declarator,
)

FUNCTION = re.compile(r"^TL_API\s+([^;(]*)\(([^;]*)\);", re.MULTILINE)

# These need other processes, devices or code of the caller's, or have a target of their own.
OTHER_HEADERS = {
    *("collectives", "device", "distributed", "dlpack", "error", "named", "function", "graph"),
    *(
        "backends",
        "hooks",
        "host",
        "host_profiler",
        "io",
        "modules",
        "profiler",
        "runtime",
        "scope",
    ),
}
# These take pointers or callbacks, or change a setting that would outlast the input.
LEFT_OUT = re.compile(
    r"tl_(from_values|from_memory|move_storage|read|\w*load_state_dict|nn_(sequential|custom|function)"
    r"|queue_callback|future_\w+|backward_async|set_(default_dtype|\w+_enabled|inference_mode))"
)

# A string is one that its header has in quotes, or one of these.
MORE_WORDS = {
    "tl_einsum": ["ij,jk->ik", "ii", "...i,...i", "ij->ji", "i,j,k->", "i...j,j->...i"],
    "tl_matrix_norm_named": ["fro", "nuc"],
    "tl_module_tensor": ["weight", "bias", "running_mean"],
}

DRAWS = {
    "tl_tensor *": "draw_tensor()",
    "tl_operand *": "draw_operand()",
    "tl_tensors": "draw_tensors()",
    "tl_ints": "draw_ints()",
    "int": "(int)draw_integer()",
    "int64_t": "draw_integer()",
    "uint64_t": "(uint64_t)draw_integer()",
    "double": "draw_real()",
    "bool": "draw_flag()",
    "tl_optional_int": "draw_optional_int()",
    "tl_optional_real": "draw_optional_real()",
    "char *": "draw_word(words, COUNT_OF(words))",
    "tl_dtype": "draw_dtype()",
    "tl_memory_format": "draw_format()",
    "tl_device *": "draw_device()",
    "tl_generator *": "draw_generator()",
    "tl_module *": "draw_module()",
    "tl_optimizer *": "draw_optimizer()",
}
USUAL_DTYPES = {
    **dict.fromkeys(("index", "indices", "repeats"), "TL_I64"),
    **dict.fromkeys(("mask", "condition"), "TL_BOOL"),
}
KEEPERS = {
    "tl_status": "keep_status",
    "tl_tensor *": "keep_tensor",
    "tl_operand *": "keep_tensor",
    "tl_tensors": "keep_tensors",
    "tl_selection": "keep_selection",
    "tl_module *": "keep_module",
    "tl_optimizer *": "keep_optimizer",
}


class Call(NamedTuple):
    key: int
    name: str
    result: str
    parameters: list[CParameter]
    words: list[str]
    optional: set[str]  # the parameters that Python lets be None


def api_calls() -> list[Call]:
    paths = sorted(ROOT.glob("include/tallow/*.h"))
    headers = {path.stem: path.read_text() for path in paths}
    optional = {
        overload.c_name: {each.c_name for each in overload.parameters if each.default == "None"}
        for function in read_headers(paths)
        for overload in function.overloads
    }
    structs = {name: fields for text in headers.values() for name, fields in read_structs(text)}
    calls = []
    for text in (text for stem, text in headers.items() if stem not in OTHER_HEADERS):
        words = list(dict.fromkeys(re.findall(r'"([\w.-]*)"', text))) or [""]
        for head, listed in FUNCTION.findall(text):
            result, name = split_declarator(head)
            if not LEFT_OUT.fullmatch(name):
                parameters = read_c_parameters(listed, structs)
                hints = MORE_WORDS.get(name, words), optional.get(name, set())
                calls.append(Call(zlib.crc32(name.encode()), name, result, parameters, *hints))
    return sorted(calls)


def draw(call: Call, name: str, c_type: str) -> str:
    match FITTING.get(call.name, {}).get(name):
        case list(values):
            return f"draw_ints_near(TL_INTS({', '.join(map(str, values))}))"
        case (dtype, *sizes):
            return f"draw_tensor_near(TL_{dtype}, TL_INTS({', '.join(map(str, sizes))}))"
    if c_type == "tl_tensor *" and name in call.optional:
        return "draw_optional_tensor()"
    if c_type == "tl_tensor *" and name in USUAL_DTYPES:
        return f"draw_tensor_usually_of({USUAL_DTYPES[name]})"
    if (plain := c_type.removeprefix("const ")) not in DRAWS:
        sys.exit(f"{call.name} takes a `{c_type}`: add it to DRAWS or LEFT_OUT in {__file__}")
    return DRAWS[plain]


def statements(call: Call) -> Iterator[str]:
    """One for each argument, since C leaves the order within a call open."""
    parameters = iter(call.parameters)
    for parameter in parameters:
        name, c_type = parameter.name, parameter.c_type
        if c_type == "const tl_subscript *":
            count = next(parameters).name
            yield f"int {count};"
            yield f"{c_type}{name} = draw_subscripts(&{count});"
        elif parameter.fields:
            yield f"{c_type.removeprefix('const ').removesuffix('*')}{name}_fields = {{0}};"
            yield f"{c_type}{name} = draw_byte() % 8 ? &{name}_fields : NULL;"
            for field, field_type in parameter.fields.items():
                if not field.startswith("reserved") and "reserved" not in field_type:
                    value = f'(trace(" {field}:"), {draw(call, field, field_type)})'
                    yield f"if ({name} && draw_byte() & 1) {name}_fields.{field} = {value};"
        else:
            yield f"{c_type} {name} = {draw(call, name, c_type)};"
    arguments = ", ".join(parameter.name for parameter in call.parameters)
    yield f"{KEEPERS.get(call.result, '(void)')}({call.name}({arguments}));"


def definition(call: Call) -> str:
    body = list(statements(call))
    if any("draw_word" in line for line in body):
        words = ", ".join(f'"{word}"' for word in call.words)
        body.insert(0, f"static const char *const words[] = {{{words}}};")
    return "\n    ".join([f"static void call_{call.name}(void)\n{{", *body]) + "\n}\n"


def source() -> str:
    calls = api_calls()
    rows = "".join(f'    {{{call.key}u, "{call.name}", call_{call.name}}},\n' for call in calls)
    table = (
        f"const api_call api_calls[] = {{\n{rows}}};\nconst int api_call_count = {len(calls)};\n"
    )
    return "\n".join(['#include "calls/calls.h"\n', *map(definition, calls), table])


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(source())
