"""Takes what libraries register with PyTorch's dispatcher, which tallow never consults.

Defining an operator is refused, since nothing could call it.
"""

from collections.abc import Callable
from typing import Any

from tallow import _lacking

from . import _stand_in

__getattr__, __dir__ = _stand_in.extend(__name__)

register_autograd = _stand_in.do_nothing


def register_fake(op: object, func: Callable[..., Any] | None = None, **options: object) -> Any:
    return func or _stand_in.unchanged


class Library:
    def __init__(self, ns: str, kind: str, dispatch_key: str = "") -> None:
        self.ns, self.kind, self.dispatch_key = ns, kind, dispatch_key

    impl = _stand_in.do_nothing
    define = _lacking.refusal("torch.library.Library.define")
