"""What the running code is about to do with a value, where only its source can tell.

Text and truth values cannot record their uses. Where in doubt, each answer is the cautious one.
"""

from __future__ import annotations

import ast
import dis
import functools
import linecache
import re
import sys
import warnings
from collections.abc import Iterator
from types import CodeType, FrameType

_REPORTS = re.compile(
    r"(.*_)?(p?print|debug|info|warn(ing)?(_once)?|error|critical|exception|log|assert|check)",
    re.IGNORECASE,
)
_ENDS = re.compile(r"RAISE_VARARGS|POP_TOP|.*(STORE|RETURN|YIELD|JUMP).*")
REPORTERS = ("logging", "warnings", "loguru", "_pytest")
_STREAMS = ("stdout", "stderr", "tqdm")
_CONVERSIONS = """str repr ascii format pformat dumps join list tuple int float round strip replace
    ljust rjust"""
_TEXT_METHODS = ("__repr__", "__str__", "__format__")
_COMPOSITIONS = (ast.JoinedStr, ast.FormattedValue, ast.BinOp)
_HOLDERS = (ast.Tuple, ast.List, ast.Dict, ast.Starred, ast.keyword, ast.ListComp, ast.GeneratorExp)


class Source:
    """The syntax tree of one file."""

    def __init__(self, tree: ast.AST) -> None:
        self.parents = {x: node for node in ast.walk(tree) for x in ast.iter_child_nodes(node)}
        self._by_end: dict[tuple[int | None, int | None], list[ast.expr]] = {}
        for node in self.parents:
            if isinstance(node, ast.expr):
                self._by_end.setdefault((node.end_lineno, node.end_col_offset), []).append(node)

    def running(self, frame: FrameType) -> ast.expr | None:
        """The expression that the frame is computing."""
        line, end_line, column, end = _positions(frame.f_code)[frame.f_lasti // 2]
        if line is None or column is None:
            return None
        ending = self._by_end.get((end_line, end), ())
        around = [node for node in ending if (node.lineno, node.col_offset) <= (line, column)]
        around.sort(key=lambda node: (-node.lineno, -node.col_offset))
        return around[0] if around else None

    def is_report(self, node: ast.AST) -> bool:
        """Whether it is a call that prints, logs or asserts."""
        name = _callee(node)
        if not isinstance(node, ast.Call) or name == "print":
            return name == "print"
        is_write = name == "write" and ast.unparse(node.func)[: -len(".write")].endswith(_STREAMS)
        return isinstance(self.parents[node], ast.Expr) and bool(
            is_write or _REPORTS.fullmatch(name)
        )

    def ends_of(self, node: ast.AST, seen: set[ast.AST]) -> Iterator[ast.AST]:
        """What takes the value in the end, past formatting, containers and local variables."""
        if node in seen:
            return
        seen.add(node)
        parent = self.parents[node]
        is_method = isinstance(parent, ast.Attribute) and parent.attr in _CONVERSIONS.split()
        is_choice = isinstance(parent, ast.IfExp) and node is not parent.test
        if _is_conversion(parent) or isinstance(parent, _HOLDERS) or is_method or is_choice:
            yield from self.ends_of(parent, seen)
        elif isinstance(parent, ast.Assert) and node is parent.test:
            yield node
        elif (uses := self._uses_of_target(parent)) is not None:
            for use in uses:
                yield from self.ends_of(use, seen)
        else:
            yield parent

    def _uses_of_target(self, statement: ast.AST) -> list[ast.AST] | None:
        """None unless it assigns to a local variable."""
        match statement:
            case (
                ast.Assign(targets=[ast.Name(name)])
                | ast.AnnAssign(target=ast.Name(name))
                | ast.AugAssign(target=ast.Name(name), value=ast.JoinedStr())
            ):
                scope: ast.AST = statement
            case _:
                return None
        while not isinstance(scope, ast.FunctionDef | ast.ClassDef | ast.Module):
            scope = self.parents[scope]
        nodes = list(ast.walk(scope))
        names = [x for x in nodes if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Load)]
        escapes = any(isinstance(x, ast.Global | ast.Nonlocal) for x in nodes)
        escapes |= any(x.id in ("eval", "exec", "locals", "vars") for x in names)
        if escapes or not isinstance(scope, ast.FunctionDef):
            return None
        return [x for x in names if x.id == name]


@functools.lru_cache(maxsize=256)
def _positions(code: CodeType) -> list[tuple[int | None, int | None, int | None, int | None]]:
    return list(code.co_positions())


@functools.lru_cache(maxsize=256)
def instructions_of(code: CodeType) -> list[dis.Instruction]:
    return list(dis.get_instructions(code))


def start_of(instruction: dis.Instruction) -> tuple[int | None, int | None]:
    """The line and the column."""
    place = instruction.positions or dis.Positions()
    return place.lineno, place.col_offset


@functools.lru_cache(maxsize=32)
def _parsed(text: str) -> Source | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return Source(ast.parse(text)) if text else None
    except (SyntaxError, ValueError):
        return None


def source_of(frame: FrameType) -> Source | None:
    return _parsed("".join(linecache.getlines(frame.f_code.co_filename, frame.f_globals)))


def _callee(node: ast.AST) -> str:
    match node:
        case ast.Call(func=ast.Name(name) | ast.Attribute(attr=name)):
            return name
    return ""


def _is_conversion(node: ast.AST) -> bool:
    return isinstance(node, _COMPOSITIONS) or _callee(node) in _CONVERSIONS.split()


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def is_for_message(frame: FrameType | None, is_result: bool = False) -> bool:
    """Whether the value that `frame` is converting goes only to a print, a log or an error.

    With `is_result`, the value is that of the whole expression which the frame is computing.
    """
    while frame:
        if (package := package_of(frame)) in REPORTERS:
            return True
        if package not in sys.stdlib_module_names and frame.f_code.co_name not in _TEXT_METHODS:
            break
        frame, is_result = frame.f_back, False
    if not frame:
        return False
    if not (source := source_of(frame)):
        return _is_in_report(frame)
    if not (node := source.running(frame)):
        return False
    if source.is_report(node):
        return True
    if not is_result and not _is_conversion(node):
        return False
    for end in source.ends_of(node, set()):
        if isinstance(end, ast.Return | ast.Lambda):
            if not is_for_message(frame.f_back, True):
                return False
        elif not (source.is_report(end) or _is_error(source, end)):
            return False
    return True


def _is_in_report(frame: FrameType) -> bool:
    """For code with no source: whether the statement is a `raise`, or a call that only reports."""
    code = instructions_of(frame.f_code)
    ahead = (i for i, each in enumerate(code) if each.offset > frame.f_lasti)
    end = next((i for i in ahead if _ENDS.fullmatch(code[i].opname)), 0)
    if code[end].opname != "POP_TOP" or not code[end - 1].opname.startswith("CALL"):
        return code[end].opname == "RAISE_VARARGS"
    # A call starts where its function does.
    parts = [each for each in code[:end] if start_of(each) == start_of(code[end - 1])]
    names = [each.argval for each in parts if isinstance(each.argval, str)]
    return bool(names and start_of(parts[0])[1] is not None and _REPORTS.fullmatch(names[-1]))


def _is_error(source: Source, node: ast.AST) -> bool:
    is_raised = isinstance(node, ast.Call) and isinstance(source.parents[node], ast.Raise)
    return is_raised or isinstance(node, ast.Assert)


def only_skips_contiguous(frame: FrameType) -> bool:
    """Whether it is at the test in `if not x.is_contiguous(): x = x.contiguous()`, or its like."""
    source = source_of(frame)
    node = source.running(frame) if source else None
    if not source or not isinstance(node, ast.Call) or not isinstance(node.func, ast.Attribute):
        return False
    x, choice = ast.unparse(node.func.value), source.parents[node]
    choice = source.parents[choice] if isinstance(choice, ast.UnaryOp) else choice
    return ast.unparse(choice) in (
        f"if not {x}.is_contiguous():\n    {x} = {x}.contiguous()",
        f"{x} if {x}.is_contiguous() else {x}.contiguous()",
        f"{x}.contiguous() if not {x}.is_contiguous() else {x}",
    )


def is_in_try(frame: FrameType) -> bool:
    """Whether the frame's own function may catch an error of what it is running."""
    source = source_of(frame) if frame.f_code.co_exceptiontable else None
    node: ast.AST | None = source.running(frame) if source else None
    while source and node and not isinstance(node, ast.FunctionDef):
        inner, node = node, source.parents.get(node)
        if isinstance(node, ast.Try) and node.handlers and inner in node.body:
            return True
        if isinstance(node, ast.With) and any(
            _callee(item.context_expr) == "suppress" for item in node.items
        ):
            return True
    return False
