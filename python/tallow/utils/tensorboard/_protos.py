"""TensorBoard's protocol buffers, from its own package or else from tensorboardX's copies."""

import importlib
from typing import Any

from tallow import _lazy

HAS_TENSORBOARD = _lazy.import_if_present("tensorboard") is not None
if not HAS_TENSORBOARD and _lazy.import_if_present("tensorboardX") is None:
    raise ModuleNotFoundError(
        "logging to TensorBoard needs its package: pip install tensorboard", name="tensorboard"
    )


def module(name: str, home: str = "compat.proto", name_in_tensorboardx: str = "") -> Any:
    """The messages of one .proto file, such as "graph", which tensorboard keeps in `home`."""
    if HAS_TENSORBOARD:
        return importlib.import_module(f"tensorboard.{home}.{name}_pb2")
    return importlib.import_module(f"tensorboardX.proto.{name_in_tensorboardx or name}_pb2")


def plugin_data(plugin: str, name_in_tensorboardx: str) -> Any:
    return module("plugin_data", f"plugins.{plugin}", f"plugin_{name_in_tensorboardx}")


Event = module("event").Event
SessionLog = module("event").SessionLog
Summary = module("summary").Summary
TensorProto = module("tensor").TensorProto
