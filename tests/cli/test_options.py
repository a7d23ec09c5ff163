"""Parsing and validation of command-line options."""

import subprocess
import sys
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from troth.bridging.methods.registry import METHODS as RANKERS
from troth.cli.app import COMMAND_NAMES, app, load_command
from troth.core.errors import InputError
from troth.io.options import READ_KEYWORDS
from troth.truth.kinds.registry import METHOD_KINDS as RESOLVERS


@pytest.fixture
def run_cli(tmp_path, monkeypatch):
    """Return a function that invokes the CLI in a temporary directory that contains in.csv."""
    monkeypatch.chdir(tmp_path)
    Path("in.csv").write_text("id,lf1,lf2,lf3\n-7,1,-1,-1\nb,0,0,-1\n")
    return lambda *arguments: CliRunner().invoke(app, arguments, catch_exceptions=False)


@pytest.mark.parametrize("command_name", COMMAND_NAMES)
def test_option_without_its_value_is_rejected(run_cli, command_name):
    command = load_command(command_name)
    for option in command.params:
        if isinstance(option, click.Option) and not option.is_flag:
            assert "requires an argument" in run_cli(command.name, option.opts[0]).stderr


def test_every_read_option_has_a_command_line_option():
    assert set(READ_KEYWORDS) <= {option.name for option in load_command("score").params}


@pytest.mark.parametrize(("command", "methods"), [("resolve", RESOLVERS), ("rank", RANKERS)])
def test_help_lists_every_method(command, methods):
    [option] = (option for option in load_command(command).params if option.name == "method")
    assert set(option.help.rstrip(".").replace(" or ", ", ").split(", ")) == set(methods)


def test_abstain_marker_and_id_can_be_negative_numbers(run_cli):
    run_cli("resolve", "in.csv", "--wide", "--abstain", "-1", "--out", "out", "--no-report")
    assert "Object '-7': '1'" in run_cli("explain", "out", "-7").stdout


def test_empty_out_path_is_rejected(run_cli):
    assert "must not be empty" in run_cli("resolve", "in.csv", "--wide", "--out", "").stderr
    assert [path.name for path in Path().iterdir()] == ["in.csv"]


def test_simulate_rejects_out_without_a_scenario(run_cli):
    with pytest.raises(InputError, match="requires a SCENARIO"):
        run_cli("simulate", "--out", "made")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("extra_arguments", [[], ["--json"]])
def test_full_disk_on_stdout_gives_an_error_message(run_cli, extra_arguments):
    with Path("/dev/full").open("w") as full_device:
        command = [sys.executable, "-m", "troth", "resolve", "in.csv", "--wide", *extra_arguments]
        process = subprocess.run(command, stdout=full_device, stderr=subprocess.PIPE, text=True)
    assert (process.returncode, process.stderr) == (1, "Error: [Errno 28] No space left on device\n")
