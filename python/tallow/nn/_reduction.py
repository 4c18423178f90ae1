"""A loss's reduction in its older forms. Losses of users' own call these by PyTorch's names."""

_NAMES = ("none", "mean", "sum")


def legacy_get_string(
    size_average: bool | None, reduce: bool | None, emit_warning: bool = True
) -> str:
    if reduce is not None and not reduce:
        return "none"
    return "mean" if size_average is None or size_average else "sum"


def reduction_of(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    if size_average is not None or reduce is not None:
        return legacy_get_string(size_average, reduce)
    return "mean" if reduction == "elementwise_mean" else reduction


def get_enum(reduction: str) -> int:
    name = reduction_of(None, None, reduction)
    if name not in _NAMES:
        raise ValueError(f"got reduction {reduction!r}, but needs one of {_NAMES}")
    return _NAMES.index(name)
