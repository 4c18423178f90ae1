"""PyTorch's own operator samples, read from the installed PyTorch and run on tallow.

    python -m samples [OPERATOR...]    from tests/parity; --help has the options

`record` turns the samples into cases that belong to neither framework, `case` runs one on either,
`judge` compares the outcomes, and `deliberate` lists where the two are meant to differ.
"""
