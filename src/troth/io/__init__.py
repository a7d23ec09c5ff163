"""Read files, databases and data frames into input tables, and write results.

    readers/      open any input as sheets: a header and rows of cells
    converters/   convert text cells to numbers, timestamps, lists and forecasts
    inference/    infer the header and the role of each column
    layouts/      convert long tables and matrices to input tables
    importers/    convert the exports of labeling tools and voting platforms, one module for each

`reader` selects a layout or an importer, `writer` writes output files, and `serialization` saves and loads
results. The reading functions are imported on first use, so that the command line starts without Polars.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from troth.io.options import ReadOptions

if TYPE_CHECKING:
    from troth.io.reader import detect_input_type, read_claims, read_table, read_votes
    from troth.io.side_tables import read_side_table

__all__ = ["ReadOptions", "detect_input_type", "read_claims", "read_side_table", "read_table", "read_votes"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module_name = "side_tables" if name == "read_side_table" else "reader"
    return getattr(import_module(f"{__name__}.{module_name}"), name)
