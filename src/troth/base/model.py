"""The stored parameters of a fit, which score new rows and initialise the next fit."""

from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from troth.core.arrays import Bools, Floats, Ints
from troth.core.id_index import get_indexer

Arrays: TypeAlias = dict[str, NDArray[Any]]


@dataclass(frozen=True, eq=False)
class Model:
    """A method's parameters in serializable form, so that loading runs no code. `tag` identifies the model.

    A role is a set of ids, such as `voters`. The first column of `tables[role]` lists them in sort order,
    and each array in `rows[role]` has a row for each. `shared` holds small arrays, and `values` JSON.
    """

    tag: str = ""
    rows: dict[str, Arrays] = field(default_factory=dict)
    shared: Arrays = field(default_factory=dict)
    tables: dict[str, pl.DataFrame] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # Detects a saved model whose arrays and tables are inconsistent.
        for role in self.rows.keys() & self.tables.keys():
            for name, array in self.rows[role].items():
                if len(array) != len(self.tables[role]):
                    raise ValueError(f"{role}.{name} has {len(array):,} rows")

    def add_tables(self, **tables: pl.DataFrame) -> Self:
        """Return a copy with these tables added or replaced."""
        return replace(self, tables=self.tables | tables)

    def get_row_indices(self, role: str, ids: pl.Series) -> Ints:
        """Return each id's row in the model, or -1, by binary search."""
        return get_indexer(self.tables[role].to_series(), ids)

    def align_to_ids(self, **ids: pl.Series) -> "AlignedModel":
        """Reindex the per-id arrays to the ids of a new input, given for each role."""
        row_indices = {role: self.get_row_indices(role, role_ids) for role, role_ids in ids.items()}
        rows = {
            role: _take_rows_or_zeros(self.rows.get(role, {}), indices)
            for role, indices in row_indices.items()
        }
        return AlignedModel(self.tag, rows, self.shared, self.tables, self.values, row_indices)


@dataclass(frozen=True, eq=False)
class AlignedModel:
    """A `Model` whose `rows` follow a new input's ids, with zeros for ids that were not in the fit.

    `tables` keep the fit's order, and `row_indices[role]` has each new id's row in them, or -1.
    """

    tag: str
    rows: dict[str, Arrays]
    shared: Arrays
    tables: dict[str, pl.DataFrame]
    values: dict[str, Any]
    row_indices: dict[str, Ints]

    def get_known_mask(self, role: str) -> Bools:
        """Return, for each new id of `role`, whether it was in the fit."""
        return self.row_indices[role] >= 0

    def select_rows(self, **masks: Bools) -> "AlignedModel":
        """Return the model aligned to a subset of the new ids, given by a mask for each role."""
        return replace(
            self,
            rows={
                role: {name: array[mask] for name, array in self.rows[role].items()}
                for role, mask in masks.items()
            },
            row_indices={role: self.row_indices[role][mask] for role, mask in masks.items()},
        )

    def take_rows(self, role: str, table: Floats, fill_value: Floats | float) -> Floats:
        """Reindex `table` from the fit's ids to the new ids, with `fill_value` for unknown ids."""
        rows = table[self.row_indices[role]].astype(float)
        rows[~self.get_known_mask(role)] = fill_value
        return rows


def _take_rows_or_zeros(arrays: Arrays, row_indices: Ints) -> Arrays:
    reindexed = {name: array[row_indices] for name, array in arrays.items()}
    unknown_rows = np.flatnonzero(row_indices < 0)
    for array in reindexed.values():
        array[unknown_rows] = 0
    return reindexed
