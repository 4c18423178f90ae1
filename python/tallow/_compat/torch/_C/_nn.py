"""The parser of the arguments of `Module.to`, which libraries call in their own `to`."""

from tallow.nn._conversion import parse_to

_parse_to = parse_to
