"""The base of the kinds whose claims are annotations with several parts: tags, spans, boxes and text."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from troth.truth.diagnostics.distances import DistanceFunction, estimate_distance_agreement
from troth.truth.diagnostics.krippendorff import AgreementEstimate
from troth.truth.diagnostics.source_scoring import DistanceScorer, SourceScorer
from troth.truth.fit import Resolver
from troth.truth.kinds.base import Kind
from troth.truth.slices.assignment import Slices

if TYPE_CHECKING:
    from troth.truth.result import Resolution


class AnnotationKind(Kind):
    """A kind whose result has a `parts` table, and whose annotations are compared by a distance."""

    part_noun: str  # the singular name of one part, such as "span" or "word"

    @property
    def resolvers(self) -> Sequence[Resolver]:
        """The methods in the module that is named after this kind, which is imported on first use."""
        methods: Sequence[Resolver] = import_module(f"troth.truth.methods.structured.{self.name}").METHODS
        return methods

    @property
    def method_names(self) -> Sequence[str]:
        return ("auto", "voting")

    @abstractmethod
    def get_distance_function(self, result: Resolution) -> DistanceFunction:
        """Return the distance between two annotations of this kind."""

    @property
    def distance_description(self) -> str:
        return "by overlap"

    def estimate_agreement(self, result: Resolution, slices: Slices) -> dict[str, AgreementEstimate]:
        return estimate_distance_agreement(result, slices, self.get_distance_function(result))

    def create_source_scorer(self, result: Resolution) -> SourceScorer:
        return DistanceScorer(result, self.get_distance_function(result))
