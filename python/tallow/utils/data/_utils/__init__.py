"""The parts of a DataLoader."""

from tallow.utils.data._utils import collate as collate
from tallow.utils.data._utils import worker as worker
