"""The `troth` command group, and the entry point that converts exceptions to messages and exit codes."""

import functools
import gc
import io
import os
import shlex
import signal
import sys
from importlib import import_module
from typing import Any

import click

import troth
from troth.cli.startup import import_numerical_libraries
from troth.core.errors import format_as_flag, redact_passwords, render_message
from troth.core.formatting import escape_control_characters

# In the order of --help. The command NAME is `run_NAME` in the module `troth.cli.NAME`.
COMMAND_NAMES = (
    "demo",
    "inspect",
    "resolve",
    "rank",
    "leaderboard",
    "score",
    "feed",
    "explain",
    "serve",
    "backup",
    "next",
    "export",
    "compare",
    "stress",
    "simulate",
    "audit",
    "prove",
)
_CONTEXT_SETTINGS = {"show_default": True, "max_content_width": 110, "help_option_names": ["-h", "--help"]}


class _LazyCommandGroup(click.Group):
    """Imports a command only when it is requested, and lists the commands in the order of COMMAND_NAMES."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMAND_NAMES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        # For an unknown name, Click suggests the closest among the commands that have been added.
        for name in [cmd_name] if cmd_name in COMMAND_NAMES else COMMAND_NAMES:
            self.add_command(load_command(name))
        return super().get_command(ctx, cmd_name)


@functools.cache
def load_command(name: str) -> click.Command:
    """Import a command, and make it call `import_numerical_libraries` after parsing, so --help does not."""
    command: click.Command = getattr(import_module(f"troth.cli.{name}"), f"run_{name}")
    callback = command.callback
    if callback is None or name in ("serve", "backup"):
        return command

    @functools.wraps(callback)
    def invoke_callback(**arguments: Any) -> Any:
        import_numerical_libraries()
        return callback(**arguments)

    command.callback = invoke_callback
    return command


@click.group(cls=_LazyCommandGroup, context_settings=_CONTEXT_SETTINGS)
@click.version_option(troth.__version__, message="troth %(version)s")
def app() -> None:
    """What to believe and whom to trust, from a table of who said what about what.

    New here? Run: troth demo
    """


def main() -> None:
    """Run the command in `sys.argv`. For an expected error, print a message and exit with status 1."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    _install_signal_handlers()
    try:
        app(prog_name="troth")
    except troth.TrothError as error:
        command_line = shlex.join(["troth", *map(redact_passwords, sys.argv[1:])])
        message = render_message(error.template, format_as_flag, escape_control_characters(command_line))
        sys.exit("Error: " + "\n".join(map(escape_control_characters, message.split("\n"))))
    except MemoryError:
        sys.exit("Error: out of memory. This input requires more memory than is available.")
    except OSError as error:  # for example, stdout is a file on a full disk
        # Discard the buffered output, or flushing it at exit would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(f"Error: {escape_control_characters(error)}")
    finally:
        gc.freeze()  # skips the garbage collection at exit, which takes about 0.1 s


def _install_signal_handlers() -> None:
    """Make SIGTERM and SIGHUP raise KeyboardInterrupt, so that partial output is removed.

    A signal that is ignored, as SIGHUP is under nohup, stays ignored.
    """
    for signal_number in signal.Signals:
        if signal_number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(signal_number) != signal.SIG_IGN:
            signal.signal(signal_number, signal.default_int_handler)
