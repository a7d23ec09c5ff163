"""Every registered method with a sample input, and assertions on whole results."""

import json
from dataclasses import dataclass

import polars.selectors as cs
from polars.testing import assert_frame_equal

import troth
from tests.support.arenas import simulate_arena
from tests.support.samples import sample_claims, sample_votes
from tests.support.structured_crowds import STRUCTURED_SIMULATORS
from troth.bridging.methods.registry import METHODS as RANKERS
from troth.truth.kinds.registry import KINDS
from troth.truth.kinds.registry import METHOD_KINDS as RESOLVERS

SAMPLE_COMPARISONS = simulate_arena(600, 8, (1, 1, 1, 1, 0, -1), 0.3, prompt_count=12)[0]


@dataclass(frozen=True)
class MethodCase:
    method: str
    kind: str

    def run_method(self, data, **options):
        if self.kind == "votes":
            return troth.rank(data, method=self.method, **options)
        return troth.resolve(data, method=self.method, kind=self.kind, **options)

    def sample_input(self):
        return sample_votes() if self.kind == "votes" else sample_claims(self.kind)

    def build_rows(self, triples):
        """Return input rows from (source, object, 0 or 1) triples."""
        if self.kind in STRUCTURED_SIMULATORS:
            coordinates = KINDS[self.kind].coordinates
            return [
                {"source": source, "object": object_id, "value": str(value)}
                | {name: 5 * value + index for index, name in enumerate(coordinates)}
                for source, object_id, value in triples
            ]
        return [
            (source, object_id, str(value) if self.kind in ("labels", "open") else value)
            for source, object_id, value in triples
        ]

    @property
    def key_columns(self):
        if self.kind == "votes":
            return {"items": ["item"], "voters": ["voter"]}
        fact = ["object", "value", *KINDS[self.kind].coordinates]
        return {"answers": fact, "facts": fact, "sources": ["source"]}


METHOD_CASES = [MethodCase(name, kind) for name, kinds in RESOLVERS.items() for kind in kinds]
METHOD_CASES += [MethodCase(name, "votes") for name in RANKERS]


def assert_finite_result(result):
    for name, table in result.tables.items():
        for column in table.select(cs.float()):
            assert column.is_finite().all(), f"{name}.{column.name}"
    json.dumps(result.summary, allow_nan=False)


def assert_identical_tables(first, second):
    assert first.tables.keys() == second.tables.keys()
    for name, table in first.tables.items():
        assert_frame_equal(table, second.tables[name], check_exact=True)
