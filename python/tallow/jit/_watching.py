"""Follows a script's code as a debugger would, for what Python does without asking the proxy.

That is `is`, the patterns of a `match`, and catching a proxy's error.
"""

from __future__ import annotations

import ast
import dis
import functools
import inspect
import re
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any

from tallow import Tensor, fx
from tallow._capture import TraceError, TracerWarning
from tallow._capture.source import (
    REPORTERS,
    Source,
    instructions_of,
    package_of,
    source_of,
    start_of,
)
from tallow.fx.proxy import Proxy
from tallow.jit import _kinds

if TYPE_CHECKING:
    from tallow.jit._scripting import _Run

_UNASKED = re.compile(r"IS_OP|MATCH_(SEQUENCE|MAPPING|CLASS)|POP_JUMP_\w*NONE")
_UNASKED_CODES = {code for name, code in dis.opmap.items() if _UNASKED.fullmatch(name)}
_LOADS = re.compile(r"LOAD_(FAST|DEREF|GLOBAL)")


@functools.lru_cache(maxsize=1024)
def _has_tests(code: CodeType) -> bool:
    return "id" in code.co_names or not _UNASKED_CODES.isdisjoint(code.co_code[::2])


def _test_of(source: Source, operand: ast.AST) -> ast.Compare | ast.Match | None:
    match parent := source.parents[operand]:
        case ast.Compare(ops=ops) if any(isinstance(op, ast.Is | ast.IsNot) for op in ops):
            return parent
        case ast.Match():
            return parent
        case ast.Call(func=ast.Name("id")) if isinstance(
            test := source.parents[parent], ast.Compare
        ):
            return test
        case ast.NamedExpr():
            return _test_of(source, parent)
        case ast.Tuple() if isinstance(source.parents[parent], ast.Match):
            return _test_of(source, parent)
    return None


@functools.lru_cache(maxsize=32)
def _tested_variables(source: Source) -> dict[int, list[ast.expr]]:
    """By line. They may be items or attributes too."""
    found: dict[int, list[ast.expr]] = {}
    for node in source.parents:
        if isinstance(node, ast.Name | ast.Subscript | ast.Attribute) and _test_of(source, node):
            found.setdefault(node.lineno, []).append(node)
    return found


def _looked_up(node: ast.expr, frame: FrameType) -> Any:
    """None if that would run any code."""
    match node:
        case ast.Name(name):
            scopes = frame.f_locals, frame.f_globals, frame.f_builtins
            return next((scope[name] for scope in scopes if name in scope), None)
        case ast.Attribute(owner, name):
            return inspect.getattr_static(_looked_up(owner, frame), name, None)
        case ast.Subscript(owner, key):
            items, at = _looked_up(owner, frame), _looked_up(key, frame)
            if type(items) in (list, tuple, dict) and type(at) in (int, str):
                with suppress(LookupError, TypeError):
                    return items[at]
        case _:
            with suppress(ValueError, TypeError):
                return ast.literal_eval(node)
    return None


def _compared_with_none(code: list[dis.Instruction]) -> ast.expr | None:
    """The variable, or its attribute, if the code ends with a test such as `a.b is None`."""
    *code, test = code
    if test.opname == "IS_OP" and code and code[-1].argrepr == "None":
        *code, test = code
    elif not test.opname.endswith("NONE"):
        return None
    path: list[str] = []
    while code and not test.is_jump_target:
        test = code.pop()
        if test.opname != "LOAD_ATTR":
            if not _LOADS.search(test.opname):
                return None
            name = test.argval if isinstance(test.argval, str) else test.argval[-1]
            return ast.parse(".".join([name, *path]), mode="eval").body
        path.insert(0, test.argval)
    return None


def _is_the_models(frame: FrameType | None) -> bool:
    if frame is None or frame.f_code.co_name == "<module>":
        return False
    is_other = package_of(frame) in sys.stdlib_module_names or package_of(frame) in REPORTERS
    return not is_other and not frame.f_code.co_filename.startswith(_kinds.PACKAGE)


def _is_from_proxy(error: BaseException) -> bool:
    names_one = isinstance(error, TypeError) and re.search(r"\b(Proxy|Attribute)\b", str(error))
    return bool(names_one) or isinstance(error, TraceError | fx.proxy.TraceError)


class Watcher:
    """It tells `run`, and raises nothing, since an error would end the watch."""

    def __init__(self, run: _Run) -> None:
        self._run = run
        self._operands: dict[ast.AST, Proxy] = {}  # the first of each test on this line

    def call(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """Within one frame, so that an outer trace function sees each call with its return."""
        outer = sys.gettrace()
        sys.settrace(self._on_call)
        try:
            return function(*args, **kwargs)
        finally:
            sys.settrace(outer)

    def _on_call(self, frame: FrameType, event: str, arg: Any) -> Any:
        caller = frame.f_back
        if (
            caller
            and caller.f_trace is None
            and frame.f_code.co_filename.startswith(_kinds.PACKAGE)
        ):
            return None  # as for nearly every call
        is_models = _is_the_models(frame)
        if is_models and "type" in frame.f_code.co_names:
            self._run.disguise_classes(frame.f_globals, ["type"])
        if not is_models and not _is_the_models(caller):
            return None
        frame.f_trace_lines = is_models and _has_tests(frame.f_code)
        return self._on_event

    def _on_event(self, frame: FrameType, event: str, arg: Any) -> Any:
        # A line may bind a variable before it tests it.
        if event == "line" or (event == "return" and frame.f_trace_lines):
            self._on_line(frame)
        if event == "exception" and _is_the_models(frame) and _is_from_proxy(arg[1]):
            self._run.note_refusal(str(arg[1]))
        elif event == "return" and isinstance(arg, Proxy) and (caller := frame.f_back):
            source = _is_the_models(caller) and _has_tests(caller.f_code) and source_of(caller)
            if source and (node := source.running(caller)):
                self._on_operand(caller, source, node, arg)
        return self._on_event

    def _on_line(self, frame: FrameType) -> None:
        self._operands.clear()
        if not (source := source_of(frame)):
            return self._on_line_without_source(frame)
        for name in _tested_variables(source).get(frame.f_lineno, ()):
            if isinstance(value := _looked_up(name, frame), Proxy):
                self._on_operand(frame, source, name, value)

    def _on_line_without_source(self, frame: FrameType) -> None:
        line = [x for x in instructions_of(frame.f_code) if start_of(x)[0] == frame.f_lineno]
        tests = [line[: i + 1] for i, each in enumerate(line) if each.opcode in _UNASKED_CODES]
        variables = [_compared_with_none(test) for test in tests]
        for variable in filter(None, variables):
            if isinstance(value := _looked_up(variable, frame), Proxy):
                self._run.expect_distinct(value, None)
        if not all(variables) and any(isinstance(x, Proxy) for x in frame.f_locals.values()):
            message = "Without its source, a script cannot follow `is` or `match` on this line."
            try:
                warnings.warn_explicit(
                    message, TracerWarning, frame.f_code.co_filename, frame.f_lineno
                )
            except TracerWarning:  # which the filters have made an error
                self._run.note_refusal(message)

    def _on_operand(self, frame: FrameType, source: Source, node: ast.AST, proxy: Proxy) -> None:
        """Python will find that the proxy is not the other thing, and that must hold later too."""
        test = _test_of(source, node)
        if isinstance(test, ast.Match):
            self._on_subject(frame, test, proxy, node is test.subject)
        elif test and any(ast.unparse(x) == "None" for x in (test.left, *test.comparators)):
            self._run.expect_distinct(proxy, None)
        elif test:
            self._expect_no_singleton(proxy)
            if (first := self._operands.setdefault(test, proxy)) is not proxy:
                self._run.expect_distinct(first, proxy)

    def _expect_no_singleton(self, proxy: Proxy) -> None:
        if (kind := self._run.checked_kind(proxy)) in ("dtype", "device", "bool", "int", "str"):
            self._run.note_refusal(f"`is` cannot be stored; compare the {kind} with ==")

    def _on_subject(
        self, frame: FrameType, statement: ast.Match, proxy: Proxy, is_whole: bool
    ) -> None:
        patterns = [x for case in statement.cases for x in ast.walk(case.pattern)]
        if not is_whole:  # an item of a tuple, which the outer patterns take apart
            patterns = [x for x in patterns if all(x is not c.pattern for c in statement.cases)]
        for pattern in patterns:
            if isinstance(pattern, ast.MatchSingleton) and pattern.value is None:
                self._run.expect_distinct(proxy, None)
            elif isinstance(pattern, ast.MatchSingleton):
                self._expect_no_singleton(proxy)
            elif isinstance(pattern, ast.MatchClass):
                kind = _looked_up(pattern.cls, frame)
                if not isinstance(kind, type) or (kind is not Tensor and issubclass(kind, Tensor)):
                    self._run.expect_no_subclass(proxy)
            elif isinstance(pattern, ast.MatchSequence | ast.MatchMapping):
                kind = self._run.checked_kind(proxy)
                if kind in ("Size", "tuple", "list", "dict"):
                    self._run.note_refusal("a `match` on a sequence or a dict cannot be stored")
