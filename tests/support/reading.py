"""Sample claims, and functions that read a whole input, for the tests of `troth.io`."""

from collections import Counter
from dataclasses import dataclass

import polars as pl

from troth.core.table import InputTable
from troth.io import ReadOptions, read_claims, read_votes

CLAIM_HEADER = "source,object,value\n"
PET_CLAIMS = [("ann", "p1", "cat"), ("bo", "p1", "cat"), ("cy", "p1", "dog"), ("ann", "p2", "dog")]
_TRIPLE_ROLES = ("source", "object", "value", "voter", "item", "vote")


def format_rows(rows, separator=",", end="\n"):
    """Format rows as delimited text, without quoting."""
    return "".join(separator.join(map(str, row)) + end for row in rows)


@dataclass
class LoadedInput:
    """An input table with all its batches read."""

    table: InputTable
    frame: pl.DataFrame  # all rows and columns, as the reader produced them
    dropped: dict  # the counts of dropped and abstaining rows, by reason

    @property
    def rows(self):
        """The claims or votes as tuples, trimmed and without incomplete rows, as the id encoder sees them."""
        triples = self.frame.select(role for role in _TRIPLE_ROLES if role in self.frame.columns)
        return triples.with_columns(pl.col(pl.String).str.strip_chars().replace("", None)).drop_nulls().rows()

    @property
    def values(self):
        return [value for _, _, value in self.rows]

    @property
    def metadata(self):
        return self.table.metadata


def _load_table(table):
    batches = [batch for part in table.parts for batch in part()]
    dropped = sum((Counter(batch.dropped) for batch in batches), Counter())
    dropped += Counter(abstained=sum(batch.abstained_count for batch in batches))
    return LoadedInput(table, pl.concat((batch.rows for batch in batches), how="diagonal"), dict(dropped))


def parse_claims(data, **options):
    return _load_table(read_claims(data, ReadOptions(**options)))


def parse_votes(data, **options):
    return _load_table(read_votes(data, ReadOptions(**options)))
