"""The modules that a command imports, which take most of its time on a small file."""

import subprocess
import sys

import pytest

from troth.truth.kinds.registry import KINDS

THIRD_PARTY_PACKAGES = ("jinja2", "pandas", "plotly", "pyarrow", "rapidfuzz", "sklearn", "sqlalchemy")
UNNEEDED_MODULES = (
    *THIRD_PARTY_PACKAGES,
    *("numpy.f2py.f2py2e", "numpy.testing._private", "scipy.linalg", "scipy.optimize", "scipy.stats"),
    *("troth.axioms", "troth.cli.audit", "troth.pairwise", "troth.reporting.components", "troth.service"),
    *("troth.truth.methods.structured.config", "troth.truth.predictions"),
)
PRINT_MODULES_AT_EXIT = (
    "import atexit, sys; atexit.register(lambda: print(*sys.modules)); from troth.cli import main; main()"
)


@pytest.mark.parametrize(
    ("command", "header", "values", "job_package", "other_package"),
    [
        ("resolve", "source,object,value", ("cat", "dog"), "troth.truth", "troth.bridging"),
        ("rank", "voter,item,vote", (1, -1), "troth.bridging", "troth.truth"),
    ],
)
def test_a_small_command_imports_no_unneeded_module(
    tmp_path, command, header, values, job_package, other_package
):
    rows = [f"s{i},o{j},{values[(j + (i * j % 7 == 1)) % 2]}" for i in range(12) for j in range(20)]
    path = tmp_path / "input.csv"
    path.write_text("\n".join([header, *rows]))
    process = subprocess.run(
        [sys.executable, "-c", PRINT_MODULES_AT_EXIT, command, path], capture_output=True, check=True
    )
    modules = set(process.stdout.splitlines()[-1].decode().split())
    assert job_package in modules
    assert modules & {*UNNEEDED_MODULES, other_package} == set()


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_method_names_match_the_lazily_imported_methods(kind):
    assert list(kind.method_names) == [method.name for method in kind.resolvers]
