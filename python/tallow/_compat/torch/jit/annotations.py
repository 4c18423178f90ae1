"""Names for annotations. BroadcastingList2[int] is an int or a list of two."""

import typing

BroadcastingList1 = BroadcastingList2 = BroadcastingList3 = list
Any, Optional = typing.Any, typing.Optional
Dict, List, Tuple = dict, list, tuple
