"""The method for tags: each (object, tag) pair that a source gave is one candidate."""

import numpy as np

from troth.base.model import AlignedModel
from troth.core.arrays import Floats, Ints
from troth.core.sorting import factorize_keys
from troth.truth.claims import Claims
from troth.truth.fit import ClaimFit, ResolveSettings
from troth.truth.methods.structured.annotations import ShardAnnotations, extract_annotations
from troth.truth.methods.structured.candidates import PartCandidates, build_candidates, find_frequent_labels
from troth.truth.methods.structured.config import DetectionConfig
from troth.truth.methods.structured.detection import detect_parts
from troth.truth.methods.structured.fit import InferredParts, build_methods, build_parts_fit
from troth.truth.methods.structured.parameters import DetectionParams

_DEFAULT_CONFIG = DetectionConfig()


def fit_tags(
    claims: Claims,
    settings: ResolveSettings,
    model: AlignedModel | None = None,
    *,
    is_voting: bool = False,
    config: DetectionConfig = _DEFAULT_CONFIG,
) -> ClaimFit:
    """Infer each object's tags: by fitting, with the parameters of `model`, or by majority vote."""
    annotations, labels = extract_annotations(claims, settings.known)
    frequent_labels = find_frequent_labels(annotations, len(labels), config.max_frequent_labels)
    candidates = annotations.map(_build_tag_candidates, frequent_labels, len(labels))
    detection = detect_parts(
        candidates,
        len(claims.sources),
        len(labels),
        settings.stopping,
        config,
        fitted_params=None if model is None or is_voting else DetectionParams.from_model(model, labels),
        is_voting=is_voting,
    )
    parts = candidates.map(_infer_tags, detection.probabilities)
    return build_parts_fit(
        claims, annotations, parts, labels, detection, detection.params.to_model(labels), is_voting=is_voting
    )


def _build_tag_candidates(
    annotations: ShardAnnotations, frequent_labels: Ints, label_count: int
) -> PartCandidates:
    """Return a candidate for each distinct (object, tag) pair. An object has capacity for each tag once."""
    keys, annotation_candidate = factorize_keys(annotations.object * label_count + annotations.label)
    objects, labels = np.divmod(keys, label_count)
    return build_candidates(
        annotations,
        objects=objects,
        labels=labels,
        vote_candidate=annotation_candidate,
        vote_source=annotations.source,
        object_capacity=np.ones(annotations.object_count),
        frequent_labels=frequent_labels,
    )


def _infer_tags(candidates: PartCandidates, probabilities: Floats) -> InferredParts:
    return InferredParts(
        object=candidates.object,
        label=candidates.label,
        coordinates=np.zeros((len(probabilities), 0)),
        probability=probabilities,
        support=candidates.vote_counts,
        is_accepted=candidates.mark_accepted(probabilities),
        annotation_belief=probabilities[candidates.vote_candidate],
    )


METHODS = build_methods(
    fit_tags,
    "Learns how often each source misses a tag, and how often it invents one.",
    "Keeps each tag that more than half of an object's sources gave.",
)
