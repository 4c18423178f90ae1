"""The older names of tallow.hub's functions."""

from tallow.hub import load_state_dict_from_url as load_url
from tallow.hub import tqdm

__all__ = ["load_url", "tqdm"]
