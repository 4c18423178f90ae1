"""The kinds of program that people have, at tiny sizes, written for PyTorch alone.

Each is a generator of the values that it would report, and runs under PyTorch and the launcher.
"""
