"""Runs the commands that an error message prints, to check that each of them works."""

import ast
import json
import shlex

import pytest
from click.testing import CliRunner

from tests.support.reading import parse_claims
from troth.cli.app import app
from troth.core.errors import InputError, format_as_flag, render_message


def invoke_command(command):
    """Run a command line in this process, and return its JSON output."""
    result = CliRunner().invoke(app, [*shlex.split(command)[1:], "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def run_retry_commands(command):
    """Run a command that must be refused, and then every command that its error prints.

    Return the message, and each printed command's JSON output by the options that it adds.
    """
    with pytest.raises(InputError) as error:
        invoke_command(command)
    message = render_message(error.value.template, format_as_flag, command)
    retry_commands = [line.strip() for line in message.splitlines() if line.startswith(f"  {command} ")]
    assert retry_commands, message
    return message, {retry.removeprefix(f"{command} "): invoke_command(retry) for retry in retry_commands}


def get_answers(output):
    """Return the (object, value) pairs in the JSON output of `troth resolve`."""
    return [(row["object"], row["value"]) for row in output["answers"]]


def parse_after_refusal(data, **options):
    """Require that reading `data` is refused, and read it with the first options that the error prints."""
    with pytest.raises(InputError) as error:
        parse_claims(data, **options)
    first_command = str(error.value).partition("To read it")[2].splitlines()[1]
    keywords = ast.parse(f"f({first_command})", mode="eval").body.keywords
    return parse_claims(
        data, **options | {keyword.arg: ast.literal_eval(keyword.value) for keyword in keywords}
    )
