"""Imported by torchvision, which uses it only during an export."""
