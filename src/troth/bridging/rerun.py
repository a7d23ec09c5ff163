"""Converts a call of `rank` to command-line arguments, with which a contested ranking can be run again."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_PATH_OPTIONS = ("previous", "seen")


def build_rerun_arguments(votes: Any, options: Mapping[str, Any]) -> list[str] | None:
    """Return the arguments of `troth rank` that read `votes` with `options`, which are keywords of `rank`.

    Return None if an input is not a file or directory, such as a table in memory or a database URL.
    """
    inputs = votes if isinstance(votes, list | tuple) else [votes]
    if not all(map(_format_path, inputs)):
        return None
    arguments = list(map(_format_path, inputs))
    for name, value in options.items():
        if value is None or value is False:
            continue
        arguments.append(f"--{name.replace('_', '-')}")
        if name in _PATH_OPTIONS:
            arguments.append(_format_path(value))
        elif isinstance(value, list | tuple):
            arguments.append(",".join(map(str, value)))
        elif value is not True:
            arguments.append(str(value))
    text_arguments = [argument for argument in arguments if argument is not None]
    return text_arguments if len(text_arguments) == len(arguments) else None


def _format_path(value: Any) -> str | None:
    """Return an existing path relative to the working or home directory if it is in one, and else None.

    The report shows the result, and an absolute path would often contain a user name.
    """
    if not isinstance(value, str | os.PathLike):
        return None
    try:
        path = Path(value).expanduser().absolute()
        if not (path.is_file() or path.is_dir()):
            return None
        for directory, prefix in ((Path.cwd(), "."), (Path.home(), "~")):
            if path.is_relative_to(directory):
                return f"{prefix}/{path.relative_to(directory).as_posix()}"
    except (OSError, RuntimeError):  # the name is too long for a path, or there is no home directory
        return None
    return str(path)
