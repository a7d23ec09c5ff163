"""Normalize column names, and list the conventional names (aliases) of each role."""

import functools
import re
from collections.abc import Iterable
from itertools import islice

from troth.core.schema import CLAIM_SCHEMA, VOTE_SCHEMA
from troth.io.options import ReadOptions

# The normalized aliases of each role, in order of priority.
ALIASES_BY_ROLE = {
    role: schema.get_column_aliases(role)
    for schema in (CLAIM_SCHEMA, VOTE_SCHEMA)
    for role in schema.all_roles
}
GROUND_TRUTH_ALIASES = ("truth", "gold", "truelabel", "goldlabel", "groundtruth", "known")
# Conventional (source, object, value) names. A complete triple takes priority over single aliases: in a table
# with `task`, `worker` and `label`, a column named `source` has another meaning.
CONVENTIONAL_TRIPLES = (
    ("worker", "task", "label"),
    ("performer", "task", "label"),
    ("annotator", "task", "label"),
    ("worker", "question", "answer"),
)
# The normalized names of columns that qualify a row: its weight, its status, and a flag that voids it.
WEIGHT_NAME_PATTERN = re.compile(
    "(row|sample|case|survey|vote|voter)?(weights?|wt)|counts?|n|freq|frequency|multiplicity|times|repeats"
    "|(n|num)(games|matches|comparisons|votes|rows)"
)
STATUS_NAME_PATTERN = re.compile(".*(status|state)")
EXCLUSION_FLAG_PATTERN = re.compile("(is|was)?(rejected|skipped|cancell?ed|deleted|excluded|invalid)")
# Normalized names from the exports of MTurk, Community Notes and Polis.
_EXPORT_NAMES = {"hitid", "assignmentid", "raterparticipantid", "groupid", "nvotes", "pid", "tid", "txt"}
_RECOGNIZED_NAMES = _EXPORT_NAMES.union(*ALIASES_BY_ROLE.values())
_MAX_CHECKED_CELLS = 200  # per row; bounds the cost for wide tables
_MAX_NAME_LENGTH = 200  # characters, exclusive; a longer cell is data


@functools.lru_cache(maxsize=4096)
def normalize_column_name(name: str) -> str:
    """Remove separators and fold case, so that `Worker ID`, `worker_id` and `WorkerId` are equal."""
    return re.sub(r"[\s_\-.:*\ufeff\u200b]", "", name).casefold()


def is_qualifier_name(name: str) -> bool:
    """Return whether `name` is that of a weight, a status or an exclusion flag."""
    patterns = (WEIGHT_NAME_PATTERN, STATUS_NAME_PATTERN, EXCLUSION_FLAG_PATTERN)
    return any(pattern.fullmatch(normalize_column_name(name)) for pattern in patterns)


def count_recognized_names(cells: Iterable[str], options: ReadOptions) -> int:
    """Count the distinct cells of a row that are aliases or are named in `options`.

    A high count identifies the row as a header.
    """
    schema_roles = options.schema.all_roles
    explicit_names = {
        normalize_column_name(name)
        for role in (*ALIASES_BY_ROLE, *schema_roles)
        if (name := options.get_column_name(role)) is not None
    }
    expected_names = explicit_names.union(*map(options.schema.get_column_aliases, schema_roles))
    row_names = {
        normalize_column_name(cell)
        for cell in islice(cells, _MAX_CHECKED_CELLS)
        if 0 < len(cell) < _MAX_NAME_LENGTH
    }
    return len((row_names & _RECOGNIZED_NAMES) | (row_names & expected_names))
