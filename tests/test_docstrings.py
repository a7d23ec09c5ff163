"""Everything in the API reference has a docstring that matches its signature, and the examples run."""

import doctest
import inspect
import pkgutil
import re
from functools import cached_property
from pathlib import Path

import pytest
from click.testing import CliRunner

import troth
from troth.axioms.definitions import AXIOMS
from troth.axioms.inputs import CATEGORICAL_KINDS
from troth.bridging.methods.registry import METHODS as RANKING_METHODS
from troth.bridging.simulation.scenarios import ALL_SCENARIOS
from troth.cli.app import app
from troth.core.schema import VOTE_SCHEMA
from troth.io.options import CHOICES_BY_OPTION, READ_KEYWORDS
from troth.pairwise.inputs import COMPARISON_SCHEMA
from troth.pairwise.methods.registry import METHODS as LEADERBOARD_METHODS
from troth.truth.kinds.registry import ANY_KIND_SCHEMA, KINDS, METHOD_KINDS

INTERNAL_MEMBERS = {"kind", "from_saved", "vote_scale"}  # mkdocs.yml hides these
REFERENCE_DIRECTORY = Path(__file__).parent.parent / "docs" / "reference"
PAGES = sorted(REFERENCE_DIRECTORY.glob("*.md"))
REFERENCE_OBJECTS = {
    path: pkgutil.resolve_name(path)
    for page in PAGES
    for path in re.findall(r"^::: (\S+)", page.read_text(encoding="utf-8"), re.M)
}
MEMBERS = {
    member: f"{owner.__name__}.{name}"
    for public_class in filter(inspect.isclass, REFERENCE_OBJECTS.values())
    for owner in public_class.__mro__
    for name, member in vars(owner).items()
    if not name.startswith("_") and name not in INTERNAL_MEMBERS
    if inspect.isfunction(member) or isinstance(member, property | cached_property)
}
PUBLIC_OBJECTS = REFERENCE_OBJECTS | {name: member for member, name in MEMBERS.items()}
FUNCTIONS = [name for name, member in PUBLIC_OBJECTS.items() if inspect.isfunction(member)]
EXAMPLES = [name for name, member in PUBLIC_OBJECTS.items() if ">>>" in (member.__doc__ or "")]


@pytest.fixture(scope="module")
def working_directory(tmp_path_factory):
    working_directory = tmp_path_factory.mktemp("examples")
    assert CliRunner().invoke(app, ["demo", "--out", str(working_directory / "demo")]).exit_code == 0
    return working_directory


def test_the_reference_lists_every_public_name():
    assert [name for name in troth.__all__ if f"troth.{name}" not in REFERENCE_OBJECTS] == []


def test_everything_in_the_reference_is_described():
    assert [name for name, member in PUBLIC_OBJECTS.items() if not inspect.getdoc(member)] == []


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_documents_its_parameters_and_result(name):
    text = inspect.getdoc(PUBLIC_OBJECTS[name])
    section = re.search(r"Parameters\n-+\n(.*?)\n\nReturns\n", text, re.S)
    documented_names = re.findall(
        r"\w+", " ".join(re.findall(r"^[^\s:][^:\n]*", section[1] if section else "", re.M))
    )
    assert sorted(documented_names) == sorted(
        set(inspect.signature(PUBLIC_OBJECTS[name]).parameters) - {"self"}
    )
    assert "Returns\n" in text
    assert name in EXAMPLES


@pytest.mark.parametrize(
    ("function_name", "parameter", "choices"),
    [
        ("resolve", "method", METHOD_KINDS),
        ("resolve", "kind", KINDS),
        ("rank", "method", RANKING_METHODS),
        ("leaderboard", "method", LEADERBOARD_METHODS),
        ("simulate", "scenario", [scenario.name for scenario in ALL_SCENARIOS]),
        ("audit", "axioms", AXIOMS),
        ("audit", "kind", CATEGORICAL_KINDS),
    ],
)
def test_a_parameter_documents_all_of_its_choices(function_name, parameter, choices):
    docstring = inspect.getdoc(getattr(troth, function_name))
    description = re.search(rf"^{parameter} : .*(\n .*)*", docstring, re.M)[0]
    assert [choice for choice in choices if f'"{choice}"' not in description] == []


def test_the_reference_lists_exactly_the_read_options_with_their_choices():
    text = (REFERENCE_DIRECTORY / "read-options.md").read_text(encoding="utf-8")
    description_by_option = {
        name: description
        for names, description in re.findall(r"^\| (`.*?) \| (.*)", text, re.M)
        for name in re.findall(r"`([a-z0-9_]+)`", names)
    }
    schemas = (ANY_KIND_SCHEMA, VOTE_SCHEMA, COMPARISON_SCHEMA)
    assert set(description_by_option) == set(READ_KEYWORDS).union(*(schema.all_roles for schema in schemas))
    for name, choices in CHOICES_BY_OPTION.items():
        assert [choice for choice in choices if f'"{choice}"' not in description_by_option[name]] == []


@pytest.mark.parametrize("name", EXAMPLES)
def test_examples_give_what_they_show(name, working_directory, monkeypatch):
    monkeypatch.chdir(working_directory)
    examples = doctest.DocTestParser().get_doctest(
        inspect.getdoc(PUBLIC_OBJECTS[name]), {"troth": troth}, name, None, 0
    )
    outcome = doctest.DocTestRunner().run(examples)
    assert outcome.attempted
    assert not outcome.failed
