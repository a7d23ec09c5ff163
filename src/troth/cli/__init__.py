"""The command-line interface, with one module for each command.

Commands import NumPy, Polars and Rich inside their functions, so that `--help` starts quickly. A command's
docstring is its help text.
"""

from troth.cli.app import main

__all__ = ["main"]
