"""Takes what libraries register for an exporter that tallow does not have."""

from .. import _stand_in

__getattr__, __dir__ = _stand_in.extend(__name__)

register_custom_op_symbolic = _stand_in.do_nothing


def is_in_onnx_export() -> bool:
    return False
