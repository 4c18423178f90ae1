"""Writes the type stubs of tallow._C.

The main stub starts from python/ext/handwritten.pyi. Its Tensor gains the generated methods, and
those that python/tallow/_tensor/*.py attach to it.
"""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

from declarations import Function, Overload, Parameter

# Tensor has methods with these names, which would hide the types inside its class.
SHADOWED = re.compile(r"(?<![\w.])(?:(int|float|bool|type)|(dtype|device))\b")

NAMESPACE_HEADER = """\
import builtins
from collections.abc import Sequence
from typing import overload

from tallow import _C, _types
from tallow._C import Tensor
from tallow._types import memory_format
from tallow.random import Generator
"""

# Overloads are tried in order, and comparisons return tensors, as in PyTorch.
MYPY_SETTINGS = (
    '# mypy: disable-error-code="overload-overlap, overload-cannot-match, override, misc"'
)


def qualified(annotation: str) -> str:
    return SHADOWED.sub(lambda m: f"builtins.{m[1]}" if m[1] else f"_types.{m[2]}", annotation)


def annotated(parameter: Parameter) -> str:
    annotation = parameter.type.annotation + " | None" * (parameter.default == "None")
    default = "" if parameter.default is None or parameter.is_variadic else " = ..."
    return f"{parameter.name}: {qualified(annotation)}{default}"


def body(docstring: str | None) -> str:
    return repr(docstring) if docstring else "..."


def tuple_class(overload: Overload) -> str:
    return f"_{overload.tuple_name}_result"


def tuple_stubs(functions: list[Function]) -> Iterator[str]:
    classes = {tuple_class(o): o.fields for f in functions for o in f.overloads if o.fields}
    for name, fields in classes.items():
        yield f"class {name}(NamedTuple):"
        yield from (f"    {field}: Tensor" for field in fields)


def definitions(function: Function, overload: Overload) -> Iterator[str]:
    """One definition, and for `*size` a second that takes it by keyword."""
    parameters = overload.parameters[function.is_method :]
    leading = ["self"] * function.is_method
    leading += [annotated(p) for p in parameters if not p.is_keyword_only and not p.is_variadic]
    keywords = [annotated(p) for p in parameters if p.is_keyword_only]
    result = qualified(overload.result.annotation)
    if function.takes_out:
        keywords.append(
            f"out: {'Tensor' if result == 'Tensor' else 'Sequence[Tensor]'} | None = ..."
        )
    if overload.fields:
        result = "_C." * bool(function.namespace and not function.is_method) + tuple_class(overload)
    forms = [["*"] if keywords else []]
    for variadic in (annotated(p) for p in parameters if p.is_variadic):
        forms = [[f"*{variadic}"], ["*", variadic]]
    for form in forms:
        items = ", ".join(leading + form + keywords)
        yield f"def {function.name}({items}) -> {result}: {body(function.summary(overload))}"


def function_stub(function: Function) -> Iterator[str]:
    found = list(dict.fromkeys(d for o in function.overloads for d in definitions(function, o)))
    for definition in found:
        yield from ["@property"] * function.is_attribute + ["@overload"] * (len(found) > 1)
        yield definition


def attached_stubs(path: Path) -> Iterator[str]:
    """The functions in a module that a decorator attaches to Tensor."""
    for node in ast.parse(path.read_text()).body:
        if not isinstance(node, ast.FunctionDef):
            continue
        decorators = set(map(ast.unparse, node.decorator_list))
        if decorators & {"method", "unchecked_method", "attribute"}:
            for part in ast.walk(node):
                if isinstance(part, ast.arg) and part.annotation:
                    part.annotation = ast.Name(qualified(ast.unparse(part.annotation)))
            node.args.args[0].annotation = None
            result = qualified(ast.unparse(node.returns)) if node.returns else "None"
            yield from ["@property"] * ("attribute" in decorators)
            name = node.name.removesuffix("_method")
            words = body(ast.get_docstring(node))
            yield f"def {name}({ast.unparse(node.args)}) -> {result}: {words}"


def write_stubs(functions: list[Function], python: Path, folder: Path) -> None:
    members: dict[str, list[str]] = {}
    for function in functions:
        owner = function.prefix if function.is_method else function.namespace
        members.setdefault(owner, []).extend(function_stub(function))
    for path in sorted(python.glob("tallow/_tensor/*.py")):
        members["Tensor"] += attached_stubs(path)

    main = (python / "ext" / "handwritten.pyi").read_text()
    methods = "".join(f"    {line}\n" for line in members.pop("Tensor"))
    main = main.replace("class Tensor:\n", f"class Tensor:\n{methods}")
    stubs = {"__init__": [main, *tuple_stubs(functions), *members.pop("")]}
    stubs |= {namespace: [NAMESPACE_HEADER, *lines] for namespace, lines in members.items()}

    folder.mkdir(parents=True, exist_ok=True)
    for stale in folder.glob("*.pyi"):
        stale.unlink()
    for name, lines in stubs.items():
        header = ["# Generated by tools/generate_binding.", MYPY_SETTINGS]
        (folder / f"{name}.pyi").write_text("\n".join(header + lines) + "\n")
