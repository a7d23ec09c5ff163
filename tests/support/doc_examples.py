"""Runs a page of the manual as a reader would: its Python blocks and `troth` commands, in order."""

import os
import re
import shlex
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

from click.testing import CliRunner

from tests.support.servers import TOKEN, run_server_process
from troth.cli.app import app

PROJECT_ROOT = Path(__file__).parents[2]
DEFAULT_URL = "http://127.0.0.1:8000"


def find_code_blocks(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


def run_command(*arguments):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, f"troth {shlex.join(arguments)}\n{result.output}"
    return result.output


def run_page(page):
    """Run a page in the current directory. `troth serve` gets a free port, which replaces the default URL."""
    namespace = {"__name__": "example"}
    url = DEFAULT_URL
    with ExitStack() as stack:
        for language, code in find_code_blocks(page):
            if language == "python":
                exec(compile(code.replace(DEFAULT_URL, url), page.name, "exec"), namespace)
                continue
            for line in re.findall(r"^troth (.*)", code.replace("\\\n", " "), re.M):
                command, *flags = shlex.split(line, comments=True)
                if command == "serve":
                    url = str(stack.enter_context(run_server_process(*flags)).base_url)
                    stack.enter_context(patch.dict(os.environ, TROTH_TOKEN=TOKEN, no_proxy="127.0.0.1"))
                else:
                    run_command(command, *flags)
