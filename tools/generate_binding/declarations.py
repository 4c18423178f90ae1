"""Reads the header entries that have `@python` lines."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from c_types import ARGUMENT_TYPES, INERT, PLACEMENT, RESULT_TYPES, ArgumentType, ResultType

ENTRY = re.compile(r"/\*\*((?:(?!\*/).)*)\*/\s*(?:TL_API\s+([^;(]*)\(([^;]*)\);)?", re.DOTALL)
STRUCT = re.compile(r"typedef struct \{([^{}]*)\} (\w+);")
COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
PYTHON_LINE = re.compile(r"([\w.|]+)(?:\((.*?)\))?(?: -> \((.*)\))?")
PARAMETER = re.compile(r"(\*?)(\w+)(?::(!?)(\w+))?(?:=(.+))?")
COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^(\[]*[)\]])")


class HeaderError(Exception):
    def __init__(self, place: str, problem: str) -> None:
        super().__init__(f"{place}: error: {problem}")


@dataclass
class CParameter:
    name: str
    c_type: str
    fields: dict[str, str] | None  # of an options struct: the type of each


@dataclass
class Parameter:
    name: str
    c_name: str
    type: ArgumentType
    default: str | None  # as Python source
    is_keyword_only: bool
    is_variadic: bool
    is_negated: bool = False  # the C parameter means the opposite


@dataclass
class Overload:
    place: str
    summary: str
    c_name: str
    c_parameters: list[CParameter]
    parameters: list[Parameter]
    result: ResultType
    takes_out: bool
    tuple_name: str  # of the class of a result with fields
    fields: list[str]


@dataclass
class Function:
    prefix: str  # "", "nn.functional", "Tensor"
    name: str
    is_attribute: bool
    overloads: list[Overload] = field(default_factory=list)

    @property
    def is_method(self) -> bool:
        return self.prefix == "Tensor"

    @property
    def namespace(self) -> str:
        """The submodule of tallow._C that holds it; empty for tallow._C itself."""
        if self.prefix:
            return "_" + self.prefix.replace(".", "_")
        return "" if self.name.startswith("_") else "_functions"

    @property
    def takes_out(self) -> bool:
        return not self.is_method and any(overload.takes_out for overload in self.overloads)

    def summary(self, overload: Overload) -> str:
        """A form that works in place needs no words of its own."""
        if overload.summary or not overload.c_name.endswith("_"):
            return overload.summary
        name = self.name.removesuffix("_") if self.name[0] != "_" else overload.c_name[3:-1]
        return f"The form of {name}() that works in place."

    def parameter_list(self, overload: Overload) -> list[str]:
        """As Python source, without `self` and without annotations."""
        items: list[str] = []
        for p in overload.parameters[self.is_method :]:
            if p.is_keyword_only and not any(item.startswith("*") for item in items):
                items.append("*")
            default = "" if p.default is None or p.is_variadic else f"={p.default}"
            items.append("*" * p.is_variadic + p.name + default)
        if self.takes_out:
            items += ["*"] * (not any(item.startswith("*") for item in items)) + ["out=None"]
        return items


def split_declarator(text: str) -> tuple[str, str]:
    """'const char *name' as ('const char *', 'name'). An array or a function keeps its text."""
    match = re.fullmatch(r"(.*?)(\w+)", " ".join(text.split()))
    return (match[1].strip(), match[2]) if match else (text, text)


def read_structs(source: str) -> Iterator[tuple[str, dict[str, str]]]:
    for body, name in STRUCT.findall(COMMENT.sub("", source)):
        fields = {}
        for declaration in body.split(";")[:-1]:
            first, *others = declaration.split(",")
            base = split_declarator(first)[0].rstrip(" *")
            for declarator in (first, *(f"{base} {other}" for other in others)):
                c_type, field_name = split_declarator(declarator)
                fields[field_name] = c_type
        yield name, fields


def read_c_parameters(text: str, structs: dict[str, dict[str, str]]) -> list[CParameter]:
    declared = [] if text.strip() == "void" else map(split_declarator, text.split(","))
    options = {f"const {name} *": fields for name, fields in structs.items()}
    return [CParameter(name, c_type, options.get(c_type)) for c_type, name in declared]


def argument_type(place: str, c_parameters: list[CParameter], c_name: str) -> ArgumentType:
    types = {name: c_type for p in c_parameters for name, c_type in (p.fields or {}).items()}
    types |= {p.name: p.c_type for p in c_parameters if not p.fields}
    types["inplace"] = "bool"  # chooses between a function and the one whose name ends in `_`
    if c_name not in types:
        raise HeaderError(place, f"`{c_name}` is neither a C parameter nor a field of its options")
    if types[c_name] not in ARGUMENT_TYPES:
        raise HeaderError(
            place,
            f"`{c_name}` has the type `{types[c_name]}`, which Python cannot pass; "
            f"the binding knows {', '.join(ARGUMENT_TYPES)}",
        )
    return ARGUMENT_TYPES[types[c_name]]


def read_parameters(place: str, text: str, c_parameters: list[CParameter]) -> list[Parameter]:
    parameters, by_keyword = [], False
    for item in filter(None, map(str.strip, COMMA_OUTSIDE_BRACKETS.split(text))):
        if item != "*":
            match = PARAMETER.fullmatch(item)
            if not match:
                raise HeaderError(place, f"cannot read the parameter `{item}`")
            star, name, negation, c_name, default = match.groups()
            type_ = INERT.get(name) or argument_type(place, c_parameters, c_name or name)
            if star and type_.kind != "INTS":
                raise HeaderError(place, f"`{item}` must be a tl_ints")
            parameters.append(
                Parameter(
                    name, c_name or name, type_, default, by_keyword, bool(star), bool(negation)
                )
            )
        by_keyword |= item.startswith("*")
    if any(p.name == "requires_grad" and p.is_keyword_only for p in parameters):
        parameters += [Parameter(name, "", type_, "None", True, False) for name, type_ in PLACEMENT]
    return parameters


def in_pythons_terms(summary: str) -> str:
    return re.sub(r"\btl_(?=\w+\(\))", "", re.sub(r"\b(TL_NONE|NULL)\b", "None", summary))


def read_entries(
    path: Path, structs: dict[str, dict[str, str]]
) -> Iterator[tuple[str, bool, Overload]]:
    """For each Python name in a header: the name, whether it is an attribute, and what it calls."""
    source = path.read_text()
    for entry in ENTRY.finditer(source):
        comment, head, c_text = entry.groups()
        lines = [line.strip().removeprefix("*").strip() for line in comment.splitlines()]
        summary = "\n".join(line for line in lines if not line.startswith("@python")).strip()
        line_number = source.count("\n", 0, entry.start()) + 1
        place = f"{path}:{line_number}"
        for line in (line[7:].strip() for line in lines if line.startswith("@python")):
            match = PYTHON_LINE.fullmatch(line)
            if not match or not head:
                raise HeaderError(place, f"`@python {line}` is not names(parameters) on a function")
            result, c_name = split_declarator(head)
            if result not in RESULT_TYPES:
                raise HeaderError(
                    place,
                    f"{c_name} returns `{result}`, which Python cannot receive; "
                    f"the binding knows {', '.join(RESULT_TYPES)}",
                )
            c_parameters = read_c_parameters(c_text, structs)
            is_attribute = match[2] is None
            text = c_parameters[0].name if is_attribute and c_parameters else match[2] or ""
            parameters = read_parameters(place, text.replace(", out=None", ""), c_parameters)
            names = match[1].split("|")
            fields = match[3] or ("values, indices" if result == "tl_selection" else "")
            if fields and result not in ("tl_selection", "tl_tensors"):
                raise HeaderError(place, f"{c_name} returns `{result}`, which has no fields")
            overload = Overload(
                place,
                in_pythons_terms(summary),
                c_name,
                c_parameters,
                parameters,
                RESULT_TYPES[result],
                ", out=None" in text,
                names[0].removeprefix("Tensor.").replace(".", "_"),
                fields.split(", ") if fields else [],
            )
            for name in names:
                yield name, is_attribute, overload


def read_headers(paths: list[Path]) -> list[Function]:
    structs = {name: fields for path in paths for name, fields in read_structs(path.read_text())}
    functions: dict[str, Function] = {}
    for path in paths:
        for dotted, is_attribute, overload in read_entries(path, structs):
            prefix, _, name = dotted.rpartition(".")
            function = functions.setdefault(dotted, Function(prefix, name, is_attribute))
            if is_attribute and not function.is_method:
                raise HeaderError(overload.place, f"`{dotted}` needs parentheses, or `Tensor.`")
            if function.is_method and not overload.parameters:
                raise HeaderError(overload.place, f"`{dotted}` needs a parameter for `self`")
            function.overloads.append(overload)
    return list(functions.values())
