"""Tools for images, with the names and signatures of torchvision's."""

from tallow.vision import ops

__all__ = ["ops"]
