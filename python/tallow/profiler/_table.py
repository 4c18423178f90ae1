"""Events as a table, with the columns that PyTorch's has."""

from collections.abc import Callable, Sequence
from typing import Any

_TIME_UNITS = {"s": 1e6, "ms": 1e3, "us": 1.0}
_FLOP_UNITS = ("", "K", "M", "G", "T", "P")


def _time_text(microseconds: float, unit: str | None) -> str:
    unit = unit or next((name for name, size in _TIME_UNITS.items() if microseconds >= size), "us")
    return f"{microseconds / _TIME_UNITS[unit]:.3f}{unit}"


def _memory_text(count: int) -> str:
    for unit, size in (("GB", 2**30), ("MB", 2**20), ("KB", 2**10)):
        if abs(count) >= size:
            return f"{count / size:.2f} {unit}"
    return f"{count} B"


def _one_line(text: str, width: int | None, keeps_end: bool = False) -> str:
    text = "".join(character if character.isprintable() else " " for character in text)
    if width is None or len(text) <= max(width, 4):
        return text
    kept = max(width - 3, 1)
    return f"...{text[-kept:]}" if keeps_end else f"{text[:kept]}..."


def format_table(
    rows: Sequence[Any],
    events: Sequence[Any],
    with_memory: bool,
    widths: tuple[int | None, int | None, int | None],
    unit: str | None,
) -> str:
    """Shares are of all the `events`. `widths` limit the names, the shapes and the lines."""
    if unit is not None and unit not in _TIME_UNITS:
        raise ValueError(f"table: time_unit is {unit!r}, but must be one of {list(_TIME_UNITS)}")
    if not events:
        return ""
    on_cpu = sum(event.self_cpu_time_total for event in events)
    on_gpu = sum(event.self_device_time_total for event in events)
    columns: dict[str, Callable[[Any], str]] = {
        "Name": lambda e: _one_line(e.key, widths[0]),
        "Self CPU %": lambda e: f"{e.self_cpu_time_total / (on_cpu or 1):.2%}",
        "Self CPU": lambda e: _time_text(e.self_cpu_time_total, unit),
        "CPU total %": lambda e: f"{e.cpu_time_total / (on_cpu or 1):.2%}",
        "CPU total": lambda e: _time_text(e.cpu_time_total, unit),
        "CPU time avg": lambda e: _time_text(e.cpu_time, unit),
    }
    if on_gpu:
        columns["Self CUDA"] = lambda e: _time_text(e.self_device_time_total, unit)
        columns["Self CUDA %"] = lambda e: f"{e.self_device_time_total / on_gpu:.2%}"
        columns["CUDA total"] = lambda e: _time_text(e.device_time_total, unit)
        columns["CUDA time avg"] = lambda e: _time_text(e.device_time, unit)
    if with_memory:
        columns["CPU Mem"] = lambda e: _memory_text(e.cpu_memory_usage)
        columns["Self CPU Mem"] = lambda e: _memory_text(e.self_cpu_memory_usage)
    columns["# of Calls"] = lambda e: str(e.count)
    if any(event.input_shapes for event in events):
        columns["Input Shapes"] = lambda e: _one_line(str(e.input_shapes), widths[1])
    if any(event.module for event in events):
        columns["Module"] = lambda e: _one_line(e.module, widths[0], keeps_end=True)
    if any(event.stack for event in events):
        columns["Source Location"] = lambda e: _one_line("".join(e.stack), widths[2], True)
    if least := min((event.flops for event in events if event.flops), default=0):
        power = min((len(str(least)) - 1) // 3, len(_FLOP_UNITS) - 1)
        heading = f"Total {_FLOP_UNITS[power]}FLOPs"
        columns[heading] = lambda e: f"{e.flops / 1000**power:.3f}" if e.flops else "--"

    cells = [list(columns), *([cell(event) for cell in columns.values()] for event in rows)]
    sizes = [max(map(len, column)) for column in zip(*cells, strict=True)]
    rule = ["-" * size for size in sizes]
    lines = [
        "  ".join(map(str.rjust, row, sizes)) for row in (rule, cells[0], rule, *cells[1:], rule)
    ]
    lines.append(f"Self CPU time total: {_time_text(on_cpu, unit)}")
    if on_gpu:
        lines.append(f"Self CUDA time total: {_time_text(on_gpu, unit)}")
    if on_gpu and with_memory:
        lines.append("The GPU's memory was not measured.")
    return "\n".join(lines) + "\n"
