"""Load the saved result that a command takes as its argument."""

from pathlib import Path
from typing import TYPE_CHECKING

import troth

if TYPE_CHECKING:
    from troth.truth.result import Resolution


def load_resolution(result_directory: Path, command_name: str) -> "Resolution":
    """Load a result of `troth resolve`; raise InputError if `result_directory` holds another job's."""
    result = troth.load(result_directory)
    if not isinstance(result, troth.Resolution):
        raise troth.InputError(
            f"{result_directory} contains a result of troth {result.summary['job']}, "
            f"but troth {command_name} requires a result of troth resolve."
        )
    return result
