import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import troth

LAYERS = [
    *("core", "io", "reporting", "base"),
    *("truth", "bridging", "pairwise", "comparison", "axioms"),
    *("loading", "inspection", "service", "cli", "__main__"),
]


def iter_nodes(node, include_type_checking):
    """Yield the node and its descendants, optionally without the `if TYPE_CHECKING:` blocks."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING" and not include_type_checking:
        return
    yield node
    for child in ast.iter_child_nodes(node):
        yield from iter_nodes(child, include_type_checking)


def iter_imported_names(path, include_type_checking=True):
    """Yield the dotted name of everything that the file imports, by either form of statement."""
    for node in iter_nodes(ast.parse(path.read_text(encoding="utf-8")), include_type_checking):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def build_import_graph(include_type_checking=True):
    """Return each module's imports within troth, including those inside functions."""
    root = Path(troth.__file__).parent
    paths = {
        ".".join(path.relative_to(root.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for path in root.rglob("*.py")
    }
    graph = {}
    for module, path in paths.items():
        imported = iter_imported_names(path, include_type_checking)
        # The root package imports its public names lazily, so `import troth` is no dependency.
        graph[module] = {
            name if name in paths else name.rpartition(".")[0]
            for name in imported
            if name.startswith("troth.")
        } - {"troth"}
    del graph["troth"]
    return graph


def test_each_layer_imports_only_from_lower_layers():
    def get_layer_index(module):
        return LAYERS.index(module.split(".")[1])

    assert [
        (module, imported)
        for module, dependencies in build_import_graph().items()
        for imported in dependencies
        if get_layer_index(imported) > get_layer_index(module)
    ] == []


def test_the_import_graph_is_acyclic():
    graph = build_import_graph(include_type_checking=False)
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph)


def test_the_command_line_starts_without_heavy_modules():
    code = "import sys, troth.cli; print(*sorted({'numpy', 'polars', 'scipy', 'plotly'} & set(sys.modules)))"
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
        == "\n"
    )


def test_tests_share_code_only_through_the_support_package():
    forbidden = [
        (path.name, name)
        for path in Path(__file__).parent.rglob("*.py")
        for name in iter_imported_names(path)
        if name.startswith(("tests.", "benchmarks")) and not name.startswith("tests.support.")
    ]
    assert forbidden == []


def test_every_public_name_exists():
    assert all(hasattr(troth, name) for name in troth.__all__)
