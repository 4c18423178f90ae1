"""Writes the C file that describes each function to python/ext/call.c."""

import ast
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from c_types import ARGUMENT_TYPES, CONSTANTS
from declarations import CParameter, Function, HeaderError, Overload, Parameter

BINARY_SLOTS = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "true_divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "pow": "power",
    "matmul": "matrix_multiply",
    "and": "and",
    "or": "or",
    "xor": "xor",
    "lshift": "lshift",
    "rshift": "rshift",
}
UNARY_SLOTS = {"neg": "negative", "abs": "absolute", "invert": "invert"}
COMPARISONS = ("lt", "le", "eq", "ne", "gt", "ge")
SLOT_NAMES = {
    f"__{name}__"
    for name in (
        *UNARY_SLOTS,
        *COMPARISONS,
        *(form + name for name in BINARY_SLOTS for form in ("", "r", "i")),
    )
}


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def symbol(function: Function) -> str:
    return f"{function.prefix.replace('.', '_')}__{function.name}"


def literal_default(place: str, parameter: Parameter) -> object:
    try:
        return ast.literal_eval(parameter.default or "None")
    except (ValueError, SyntaxError):
        raise HeaderError(place, f"cannot read the default `{parameter.default}`") from None


def default_value(place: str, parameter: Parameter) -> str:
    """A static initialiser for the union `argument`."""
    kind, member = parameter.type.kind, parameter.type.member
    if parameter.default in CONSTANTS and kind in ("DTYPE", "FORMAT"):
        return f"{{.{member} = {CONSTANTS[parameter.default]}}}"
    value = literal_default(place, parameter)
    if member == "tensor" and (value is None or kind == "OPERAND"):
        return "{.tensor = TL_NONE}"
    if value is None or value in ((), []):
        return "{.ints = {NULL, 0}}"
    if kind == "STRING" and isinstance(value, str):
        return f"{{.string = {quoted(value)}}}"
    if kind == "INTS":
        items = list(value) if isinstance(value, tuple | list) else [value]
        listed = ", ".join(map(str, items))
        return f"{{.ints = {{(const int64_t[]){{{listed}}}, {len(items)}}}}}"
    if isinstance(value, int | float):
        number = json.dumps(value)
        if kind.startswith("OPTIONAL"):
            return f"{{.{member} = {{true, {number}}}}}"
        if member in ("integer", "bits", "real", "flag"):
            return f"{{.{member} = {number}}}"
    raise HeaderError(place, f"`{parameter.default}` cannot be the default of `{parameter.name}`")


def parameter_row(place: str, parameter: Parameter) -> str:
    flags = {
        "IS_OPTIONAL": parameter.default is not None,
        "TAKES_NONE": parameter.default == "None",
        "IS_KEYWORD_ONLY": parameter.is_keyword_only,
        "IS_VARIADIC": parameter.is_variadic,
    }
    chosen = " | ".join(flag for flag, holds in flags.items() if holds) or "0"
    value = default_value(place, parameter)
    return f'{{"{parameter.name}", KIND_{parameter.type.kind}, {chosen}, {value}}}'


def parsed_value(place: str, index: int, parameter: Parameter) -> str:
    value = f"{'!' * parameter.is_negated}a[{index}].{parameter.type.member}"
    if parameter.type.kind != "OPERAND" or parameter.default in (None, "None"):
        return value
    number = literal_default(place, parameter)
    make = "tl_number" if isinstance(number, float) else "tl_integer"
    return f"{value} == TL_NONE ? {make}({json.dumps(number)}) : {value}"


def c_argument(place: str, c_parameter: CParameter, given: dict[str, str]) -> str:
    if c_parameter.fields:
        fields = [f".{name} = {given[name]}" for name in c_parameter.fields if name in given]
        struct = c_parameter.c_type.removesuffix(" *")
        return f"&({struct}){{{', '.join(fields)}}}" if fields else "NULL"
    if c_parameter.name in given:
        return given[c_parameter.name]
    if c_parameter.c_type in ARGUMENT_TYPES:
        return ARGUMENT_TYPES[c_parameter.c_type].absent
    if c_parameter.c_type.endswith("*"):
        return "NULL"
    raise HeaderError(place, f"cannot leave out `{c_parameter.name}`, a `{c_parameter.c_type}`")


def overload_code(name: str, overload: Overload) -> Iterator[str]:
    place, parameters, result = overload.place, overload.parameters, overload.result
    given = {p.c_name: parsed_value(place, i, p) for i, p in enumerate(parameters)}
    if "device" in given and not any(p.type.kind == "TENSOR" for p in parameters):
        is_optional = any(p.name == "device" and p.default == "None" for p in parameters)
        given["device"] = (
            f"or_default_device({given['device']})" if is_optional else given["device"]
        )
    arguments = ", ".join(c_argument(place, p, given) for p in overload.c_parameters)
    callee = overload.c_name
    if "inplace" in given:
        callee = f"({given['inplace']} ? {callee}_ : {callee})"
    call = f"{callee}({arguments})"
    if overload.fields:
        wrapper = "wrap_named" if result.wrapper == "wrap_tensors" else result.wrapper
        body = f"return {wrapper}(&result_{overload.tuple_name}, {call});"
    elif parameters and parameters[-1].name == "pin_memory" and not parameters[-1].c_name:
        body = f"return pinned_if(a[{len(parameters) - 1}].flag, {result.wrapper}({call}));"
    elif result.signals_failure:
        body = f"return {result.wrapper}({call});"
    elif result.wrapper:
        body = f"tl_clear_error(); return unless_failed({result.wrapper}({call}));"
    else:
        body = f"tl_clear_error(); {call}; return unless_failed(Py_NewRef(Py_None));"
    rows = ", ".join([*(parameter_row(place, p) for p in parameters), "{NULL}"])
    yield f'_Static_assert({len(parameters)} <= MAX_PARAMETERS, "{overload.c_name}");'
    yield f"static PyObject *run_{name}(const argument *a) {{ {body} }}"
    yield f"static const parameter parameters_{name}[] = {{{rows}}};"


def signature(function: Function, overload: Overload) -> str:
    return f"{function.name}({', '.join(function.parameter_list(overload))})"


def description(overload: Overload) -> str:
    """For tallow/_capture/operators.py: what it gives, its C name, and its C parameters."""
    gives_tensors = "Tensor" in overload.result.annotation
    if not gives_tensors and not any(
        p.type.member.startswith("tensor") for p in overload.parameters
    ):
        return "NULL"
    parameters = (
        f"{'!' * p.is_negated}{p.c_name}:{p.type.kind}" + (f"={p.default}" if p.default else "")
        for p in overload.parameters
    )
    head = ["tensors" if gives_tensors else "other", overload.c_name.removeprefix("tl_")]
    return quoted(";".join([*head, *parameters]))


def overload_row(name: str, overload: Overload, text: str) -> str:
    return f"{{run_{name}, parameters_{name}, {text}, {description(overload)}}}"


def docstring(function: Function) -> str:
    first, *others = function.overloads
    if function.is_attribute:
        return first.summary
    if others or any(p.default in CONSTANTS for p in first.parameters):
        forms = (f"{signature(function, o)}\n{function.summary(o)}" for o in function.overloads)
        return "\n\n".join(form.strip() for form in forms)
    items = ["$self", "/"] * function.is_method + function.parameter_list(first)
    return f"{function.name}({', '.join(items)})\n--\n\n{function.summary(first)}"


def function_code(function: Function, names: dict[int, str]) -> Iterator[str]:
    name = symbol(function)
    rows = "".join(
        f"{overload_row(names[id(o)], o, quoted(signature(function, o)))}, "
        for o in function.overloads
    )
    yield f"static const overload overloads_{name}[] = {{{rows}{{NULL}}}};"
    members = f'"{function.name}", overloads_{name}, {json.dumps(function.takes_out)}'
    yield f"static function function_{name} = {{{members}}};"
    if not function.is_attribute and function.name not in SLOT_NAMES:
        receiver = "self" if function.is_method else "NULL"
        yield (
            f"static PyObject *call_{name}(PyObject *self, PyObject *const *args, Py_ssize_t n, "
            f"PyObject *keywords) {{ return call_function(&function_{name}, {receiver}, args, n, "
            "keywords); }"
        )


def method_row(function: Function) -> str:
    return (
        f'{{"{function.name}", AS_METHOD(call_{symbol(function)}), METH_FASTCALL | METH_KEYWORDS, '
        f"{quoted(docstring(function))}}}"
    )


def table(declaration: str, rows: list[str]) -> str:
    return "\n    ".join([f"{declaration}[] = {{", *(f"{row}," for row in rows), "{0}};"])


def result_type_code(overloads: Iterable[Overload]) -> Iterator[str]:
    types = {o.tuple_name: o.fields for o in overloads if o.fields}
    for name, fields in types.items():
        yield table(f"static PyStructSequence_Field fields_{name}", [f'{{"{f}"}}' for f in fields])
        words = quoted(f"A result with the fields {', '.join(fields)}.")
        description = f'"tallow.return_types.{name}", {words}, fields_{name}, {len(fields)}'
        yield f"static result_type result_{name} = {{{{{description}}}}};"
    listed = "".join(f"&result_{name}, " for name in types)
    yield f"result_type *const generated_result_types[] = {{{listed}NULL}};"


def member_code(members: list[Function]) -> Iterator[str]:
    methods = [f for f in members if not f.is_attribute and f.name not in SLOT_NAMES]
    yield table("PyMethodDef generated_tensor_methods", [method_row(f) for f in methods])
    attributes = [
        f'{{"{f.name}", get_generated, NULL, {quoted(docstring(f))}, &function_{symbol(f)}}}'
        for f in members
        if f.is_attribute
    ]
    yield table("PyGetSetDef generated_tensor_attributes", attributes)


def slot_code(methods: list[Function]) -> Iterator[str]:
    found = {f.name.strip("_"): f"&function_{symbol(f)}" for f in methods if f.name in SLOT_NAMES}
    slots = {}
    for name, slot in UNARY_SLOTS.items():
        if name in found:
            slots[slot] = (
                f"(PyObject *a) {{ return call_function({found[name]}, a, NULL, 0, NULL); }}"
            )
    for name, slot in BINARY_SLOTS.items():
        head = "(PyObject *a, PyObject *b) { return "
        if name == "pow":
            head = "(PyObject *a, PyObject *b, PyObject *modulus) { return "
            head += "modulus != Py_None ? Py_NewRef(Py_NotImplemented) : "
        if name in found:
            slots[slot] = (
                f"{head}call_operator({found[name]}, {found.get('r' + name, 'NULL')}, a, b); }}"
            )
        if "i" + name in found:
            slots["inplace_" + slot] = f"{head}call_operator({found['i' + name]}, NULL, a, b); }}"
    for slot, definition in slots.items():
        yield f"static PyObject *slot_{slot}{definition}"
    rows = [f"{{Py_nb_{slot}, slot_{slot}}}" for slot in slots]
    yield table("const PyType_Slot generated_tensor_slots", rows)
    compared = ", ".join(f"[Py_{name.upper()}] = {found[name]}" for name in COMPARISONS)
    yield f"function *const generated_comparisons[] = {{{compared}}};"


def export_row(function: Function) -> str:
    public = ".".join(filter(None, ["tallow", function.prefix if function.namespace else "_C"]))
    return (
        f'{{&function_{symbol(function)}, "{function.namespace}", "{public}", '
        f"{method_row(function)}}}"
    )


def write_tables(functions: list[Function], path: Path) -> None:
    lines = ["/* Generated by tools/generate_binding. */", '#include "generated.h"']
    overloads = {id(o): o for function in functions for o in function.overloads}
    names = {key: f"{o.c_name}_{i}" for i, (key, o) in enumerate(overloads.items())}
    lines += result_type_code(overloads.values())
    for key, overload in overloads.items():
        lines += overload_code(names[key], overload)
    for function in functions:
        lines += function_code(function, names)
    described = {description(o): overload_row(names[k], o, "NULL") for k, o in overloads.items()}
    del described["NULL"]
    lines.append(table("const overload generated_operators", list(described.values())))
    members = [f for f in functions if f.is_method]
    lines += [*member_code(members), *slot_code(members)]
    exports = [export_row(f) for f in functions if not f.is_method]
    lines.append(table("exported_function generated_functions", exports))
    path.write_text("\n".join(lines) + "\n")
