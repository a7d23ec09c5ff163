"""Writes the objects to label next as a file for a labelling tool."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from troth.base.execution import validate_count
from troth.core.errors import InputError, OutputError
from troth.core.formatting import escape_control_characters
from troth.io.manifest import read_manifest
from troth.io.writer import StrPath, write_file, write_table
from troth.truth.diagnostics.active_learning import MAX_REQUESTED_OBJECTS
from troth.truth.diagnostics.encoding import get_known_objects
from troth.truth.share_summary import get_rejected_slices, has_nonrandom_sample
from troth.truth.slices.assignment import Slices

if TYPE_CHECKING:
    from troth.truth.result import Resolution


def build_random_task_table(result: Resolution, n: int) -> pl.DataFrame:
    """Return a seeded random sample of `n` objects, with an empty `value` to fill in.

    Slices get equal numbers, and the same prompts if they share any. Known objects are left out if they are a
    random sample, which this one then extends.
    """
    validate_count("n", n, MAX_REQUESTED_OBJECTS)
    answers = result.answers.filter(pl.col("claims") > 0, pl.col("object").is_first_distinct())
    slices = Slices.from_column(answers["object"], answers.get_column("slice", default=None))
    keys = np.random.default_rng(0).permutation(len(answers))
    if slices.prompt_codes is not None:
        keys = keys[slices.prompt_codes]
    table = answers.select("object", slice_code=slices.codes, key=keys)
    if not has_nonrandom_sample(result):
        is_sampled = answers["object"].is_in(get_known_objects(result).implode())
        if len(rejected_slices := get_rejected_slices(result)):
            is_sampled &= ~answers["slice"].is_in(rejected_slices.implode())
        table = table.filter(~is_sampled)
    table = table.sort(pl.col("key").rank("ordinal").over("slice_code"), "key", "slice_code")
    return table.head(n).select("object", value=pl.lit(None, pl.String))


def build_task_table(result: Resolution, n: int, known: bool, random: bool) -> pl.DataFrame:
    """Return `n` objects without their answers: at random, to verify if `known` is true, or else to label."""
    if random:
        return build_random_task_table(result, n)
    if known:
        return result.worth_knowing(n).select("object", value=pl.lit(None, pl.String))
    return result.doubtful(n).select("object", pl.col("gain").round_sig_figs(4), "^ask_.$")


def write_task_table(table: pl.DataFrame, path: StrPath, input_files: list[str]) -> None:
    """Write `table` to `path`, unless that would replace one of `input_files` or a file of a saved result."""
    suffix = Path(path).suffix
    display_path = escape_control_characters(path)
    if suffix not in (".csv", ".parquet"):
        raise InputError(f"The output path must end in .csv or .parquet, but it is {display_path}.")
    target = Path(path).expanduser()
    manifest_entry = read_manifest(target.parent).get(target.name)
    if manifest_entry and manifest_entry.in_result:
        raise OutputError(f"{display_path} is part of a saved result. Choose another output path.")
    write_file(path, lambda staging: write_table(table, staging.with_suffix(""), suffix[1:]), (), input_files)
