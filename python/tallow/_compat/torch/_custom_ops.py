"""Imported by torchvision, which uses it only while PyTorch compiles."""
