"""Gives each module and name of PyTorch's a meaning in tallow.

| File | Job |
| --- | --- |
| index.py | Reads the index of PyTorch's names |
| modules.py | Imports the modules of torch |
| names.py | Finds a name in tallow, or else makes its placeholder |
| placeholders.py | The placeholders, and what may be done with them |
| answers.py | The tables of what has a true answer although tallow lacks its feature |
| helpers.py | Small functions that only libraries call |
| callers.py | Tells what the calling code is doing |
"""
