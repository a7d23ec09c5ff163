"""The exceptions that troth raises for anything that a user can fix.

A message refers to an option through a placeholder from `mark_option`. Each front end renders the
placeholder in its own syntax: `abstain=` in Python, `--abstain` on the command line, `"abstain"` in JSON.
"""

import re
from collections.abc import Callable, Iterable, Mapping

from troth.core.formatting import escape_control_characters

OptionFormatter = Callable[[str, str | None], str]  # takes an option's name and its optional value

# Placeholders consist of control characters, which `escape_control_characters` removes from users' text.
_OPTION_PLACEHOLDER = re.compile("\x0e(\\w+)(?:\x1f([^\x0f]*))?\x0f")
_COMMAND_PLACEHOLDER = "\x10"
_OPTION_SEPARATOR = "\x11"
_PASSWORD_PATTERN = re.compile(r"(:/+[^\s/:@]*:)(?:\S*|[^@/\n]*)(?=@)|(password=)(?:'[^']*'|\S+)")


def mark_option(name: str, value: object = None) -> str:
    """Return the placeholder for an option and, if given, its value. Pass True for a boolean flag."""
    return f"\x0e{name}\x0f" if value is None else f"\x0e{name}\x1f{value}\x0f"


def format_retry_command(**options: object) -> str:
    """Return a placeholder for the options to add. The command line renders it as the whole new command."""
    placeholders = (mark_option(name, escape_control_characters(value)) for name, value in options.items())
    return _COMMAND_PLACEHOLDER + _OPTION_SEPARATOR.join(placeholders)


def format_retry_commands(choices: Iterable[Mapping[str, object]]) -> str:
    """Return a heading and an indented retry command for each set of options, or "" if there are none."""
    lines = "".join(f"\n  {format_retry_command(**choice)}" for choice in choices)
    return lines and f"\nTo read it, use{' one of' if lines.count(_COMMAND_PLACEHOLDER) > 1 else ''}:{lines}"


def format_as_keyword(name: str, value: str | None) -> str:
    """Render an option as a Python keyword argument."""
    if value is None:
        return f"{name}="
    return f"{name}={value if value == 'True' or value.isdecimal() else repr(value)}"


def format_as_flag(name: str, value: str | None) -> str:
    """Render an option as a command-line flag, with its value quoted for a shell."""
    from shlex import quote

    return f"--{name.replace('_', '-')}" + ("" if value in (None, "True") else f" {quote(str(value))}")


def format_as_json_field(name: str, value: str | None) -> str:
    """Render an option as a field of a JSON request."""
    return f'"{name}"' if value is None else f'"{name}": "{value}"'


def render_message(template: str, format_option: OptionFormatter, command: str | None = None) -> str:
    """Substitute the template's placeholders. `command` is the command line that the user ran."""
    template = template.replace(_COMMAND_PLACEHOLDER, f"{command} " if command else "")
    template = template.replace(_OPTION_SEPARATOR, " " if format_option is format_as_flag else ", ")
    return _OPTION_PLACEHOLDER.sub(lambda match: format_option(match[1], match[2]), template)


def redact_passwords(text: str) -> str:
    """Replace the password in any database URL or connection string, even a malformed one, by `***`."""
    return _PASSWORD_PATTERN.sub(r"\1\2***", text)


class TrothError(Exception):
    """Base class. The message says what went wrong and where."""

    def __init__(self, message: str = "") -> None:
        message = redact_passwords(message)
        super().__init__(render_message(message, format_as_keyword))
        self.template = message  # with its placeholders, for other front ends


class InputError(TrothError, ValueError):
    """The data, a saved result or an argument cannot be used as given."""


class LimitError(InputError):
    """The input is past one of the stated limits."""


class OutputError(TrothError):
    """A result could not be written. Whatever was there before is untouched."""


class ClusterError(TrothError):
    """The cluster cannot be reached or cannot finish the work."""
