"""What the code that reached a placeholder is doing, as its frame shows.

Python asks a module for a name in the same way for `from torch import x` as for `hasattr`. The
first must succeed and the second must not, so only the caller's instructions tell them apart.
"""

import bisect
import dis
import functools
from collections.abc import Iterator
from types import CodeType, FrameType


@functools.lru_cache(maxsize=16)
def _instructions(code: CodeType) -> list[dis.Instruction]:
    return list(dis.get_instructions(code))


def _current_call(frame: FrameType) -> tuple[list[dis.Instruction], int] | None:
    """The frame's instructions, and the position of the call that it is making."""
    code = _instructions(frame.f_code)
    position = bisect.bisect_right(code, frame.f_lasti, key=lambda each: each.offset) - 1
    position += code[position].opname == "PRECALL"  # Python 3.11 may call from here
    return (code, position) if code[position].opname.startswith("CALL") else None


def _run_before(
    code: list[dis.Instruction], position: int
) -> Iterator[tuple[dis.Instruction, bool]]:
    """Backwards along one way to that position: each instruction, and whether it jumped."""
    jumped = False
    while position >= 0:
        yield code[position], jumped
        offset = code[position].offset
        earlier = range(position if code[position].is_jump_target else 0)
        jumps = (i for i in earlier if code[i].opcode in dis.hasjrel and code[i].argval == offset)
        source = next(jumps, None)
        position, jumped = (position - 1, False) if source is None else (source, True)


def _callee(code: list[dis.Instruction], call: int) -> object:
    """Walks back over the arguments, to the instruction that loaded what is called."""
    depth = 0
    for each, jumped in _run_before(code, call):
        depth += dis.stack_effect(each.opcode, each.arg, jump=jumped)
        if depth >= 0 and each.opname.startswith("LOAD"):
            return each.argval
    return None


def is_probing(frame: FrameType) -> bool:
    """Whether it is in hasattr, or in getattr with a default."""
    if {"hasattr", "getattr"}.isdisjoint(frame.f_code.co_names):
        return False
    if (call := _current_call(frame)) is None:
        return False
    code, position = call
    return (_callee(code, position), code[position].arg) in (("hasattr", 2), ("getattr", 3))


def drops_result(frame: FrameType) -> bool:
    """Whether its call is a statement, made only for its effect."""
    if (call := _current_call(frame)) is None:
        return False
    code, position = call
    following = code[position + 1]
    if following.opname == "JUMP_FORWARD":  # from one side of a conditional
        following = next(each for each in code if each.offset == following.argval)
    return following.opname == "POP_TOP"


def is_loading(frame: FrameType | None) -> bool:
    """Whether it runs because a module is being imported."""
    while frame and not (frame.f_code.co_name == "<module>" and _is_imported(frame)):
        frame = frame.f_back
    return frame is not None


def _is_imported(frame: FrameType) -> bool:
    return bool(getattr(frame.f_globals.get("__spec__"), "_initializing", False))


def is_tallow(frame: FrameType) -> bool:
    """Whether it is tallow's own code, which must never be given a placeholder."""
    while frame.f_back and frame.f_code.co_name == "_handle_fromlist":
        frame = frame.f_back
    return str(frame.f_globals.get("__name__")).startswith("tallow.")
