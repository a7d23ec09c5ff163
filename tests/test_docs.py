"""Runs every Python block and every `troth` command in the manual, a page at a time."""

import re
import shutil

import pytest

from tests.support.doc_examples import PROJECT_ROOT, find_code_blocks, run_command, run_page
from troth.bridging.methods.registry import METHODS as RANKERS
from troth.pairwise.methods.registry import METHODS as LEADERBOARDS
from troth.truth.kinds.registry import KINDS

PAGES = [PROJECT_ROOT / "README.md", *sorted((PROJECT_ROOT / "docs").rglob("*.md"))]


@pytest.fixture(scope="module")
def demo_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("demo")
    run_command("demo", "--out", str(directory))
    return directory


@pytest.mark.parametrize(
    "page", [page for page in PAGES if find_code_blocks(page)], ids=lambda page: page.name
)
def test_examples_run(page, demo_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if page.parent.name != "tutorials":  # tutorials start in an empty directory
        shutil.copytree(demo_directory, "demo")
    run_page(page)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_table_of_choices_has_every_kind_and_ranker():
    text = (PROJECT_ROOT / "docs" / "choosing.md").read_text(encoding="utf-8")
    assert [name for name in (*KINDS, *RANKERS, *LEADERBOARDS) if f"`{name}`" not in text] == []
