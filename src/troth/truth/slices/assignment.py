"""The slice of each object as an integer code, and the pairing of objects across slices."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from scipy.sparse import csc_array

from troth.core.arrays import Floats, Ints, Sparse, build_one_hot


@dataclass(frozen=True)
class Slices:
    """A partition of the objects. Without `by`, one unnamed slice holds all of them."""

    names: pl.Series | None  # sorted; None for the single unnamed slice
    codes: Ints  # (n_objects,): indices into `names`; when scoring, -1 for a slice that the fit lacks
    objects: pl.Series  # the ids, from which the pairing is derived

    @classmethod
    def from_column(cls, objects: pl.Series, object_slices: pl.Series | None) -> Self:
        """Encode `object_slices`, which has the name of each object's slice and no nulls, or is None."""
        if object_slices is None:
            return cls(None, np.zeros(len(objects), np.int32), objects)
        names = object_slices.unique().sort().alias("slice")
        return cls(names, names.search_sorted(object_slices).to_numpy().astype(np.int32), objects)

    @property
    def count(self) -> int:
        return 1 if self.names is None else len(self.names)

    @cached_property
    def sizes(self) -> Ints:
        """The number of objects in each slice."""
        return np.bincount(self.codes, minlength=self.count)

    @cached_property
    def prompt_codes(self) -> Ints | None:
        """Each object's prompt as a code, or None if no two objects share a prompt.

        The prompt is the id without the part that names the slice: "17/A" and "17/B" share the prompt "17".
        """
        if self.names is None or self.count == 1 or self.objects.dtype != pl.String:
            return None
        if not self.objects.str.contains("/", literal=True).any():
            return None
        ids = "/" + self.objects + "/"
        slice_parts = ("/" + self.names.cast(pl.String) + "/").gather(self.codes)
        frame = pl.DataFrame({"id": ids, "part": slice_parts})
        # The last occurrence is removed, since a prompt's id may equal the name of a slice, as in "1/1".
        parts = pl.col("id").str.split(pl.col("part"))
        prompts = frame.select(
            pl.when(pl.col("id").str.ends_with(pl.col("part")))
            .then(pl.col("id").str.strip_suffix(pl.col("part")) + "/")
            .otherwise(parts.list.join("/"))
        ).to_series()
        codes = prompts.rank("dense").to_numpy().astype(np.int32) - 1
        return codes if codes.max() + 1 < len(codes) else None

    def build_indicators(self, objects: Ints | None = None) -> "csc_array[Any]":
        """Return the indicator matrix (n_slices, n_objects) of all objects, or of the indices `objects`."""
        codes = self.codes if objects is None else self.codes[objects]
        return build_one_hot(codes, self.count).T

    def compute_means(self, matrix: "Floats | Sparse") -> Floats:
        """Return (n_slices, n_columns): the mean in each slice of `matrix`, (n_objects, n_columns)."""
        means: Floats = to_dense(self.build_indicators() @ matrix) / self.sizes[:, None]
        return means


def add_slice_column(answers: pl.DataFrame, slices: Slices | None) -> pl.DataFrame:
    """Return `answers` with the column `slice` if the slices are named. Its objects are those of `slices`."""
    if slices is None or slices.names is None:
        return answers
    return answers.with_columns(slices.names.gather(slices.codes[answers["object"].rle_id().to_numpy()]))


def to_dense(matrix: Any) -> Floats:
    """Return the dense or sparse `matrix` as a NumPy array, without a copy if it is one."""
    dense: Floats = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
    return dense
