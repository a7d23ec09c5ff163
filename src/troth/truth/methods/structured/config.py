"""The settings of the methods for structured answers. Each fit function takes its own as `config`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ShrinkageConfig:
    """The hyperprior of the empirical Bayes estimates of rates."""

    prior_count: float = 2.0  # trials; the weight of the prior mean and of the prior variance
    prior_variance: float = 1.0  # of the rates' log odds, before any data
    min_variance: float = 0.05  # the same unit; rates that look equal are still not pooled completely
    max_variance: float = 4.0  # the same unit; rates that look unrelated are still shrunk a little


@dataclass(frozen=True)
class DetectionConfig:
    """The settings of the two-coin model, and so of the method for tags."""

    prior_recall: float = 0.8  # P(a source marks a real part), before any data
    prior_precision: float = 0.8  # P(a marked part is real), before any data; only for the reported precision
    prior_false_alarm_probability: float = 0.1  # P(a source marks an empty place), before any data
    prior_prevalence: float = 0.5  # P(a candidate is real), before any data
    # Two sources cannot show whether one missed a part or the other invented it, and misses are more common.
    split_pair_probability: float = 2 / 3  # prior P(real) of a part that one of two sources marked
    split_pair_weight: float = 0.1  # the weight, from 0 to 1, of that prior against the posterior
    # A pair of votes weighs about 0.4, so this is 50 pairs, or a prior standard deviation of about 0.15.
    correlation_prior_weight: float = 20.0  # the weight of the prior that the votes' correlation is 0
    max_frequent_labels: int = 20  # labels for which parts that all sources missed are counted; bounds memory
    min_source_weight: float = 0.01  # log odds; keeps the reported weights positive
    max_iter: int = 200  # EM iterations, unless the user sets `max_iter`
    tol: float = 1e-3  # largest change of a source's marking probability, unless the user sets `tol`
    shrinkage: ShrinkageConfig = ShrinkageConfig()


# The weight is higher than for tags, because a span is less likely than a tag to be marked by accident.
_SPAN_DETECTION_CONFIG = DetectionConfig(split_pair_weight=0.3)


@dataclass(frozen=True)
class SpanConfig:
    """The settings of the method for spans."""

    margin_lengths: float = 2  # mean span lengths of text that are assumed outside the annotated range
    min_relative_length: float = 0.5  # of its label's mean length; a shorter span is no stronger evidence
    prior_edge_accuracy: float = 0.8  # P(a source's edge equals the fused edge), before any data
    min_conflict_iou: float = 0.5  # from this overlap, two spans with different labels can exclude each other
    conflict_evidence_share: float = (
        0.5  # of a source's log odds, counted for a span that it labelled otherwise
    )
    min_agreement_iou: float = 0.5  # an annotation with less overlap lowers the fused span's probability
    detection: DetectionConfig = _SPAN_DETECTION_CONFIG


@dataclass(frozen=True)
class BoxConfig:
    """The settings of the method for boxes. Errors and biases are shares of a box's width or height."""

    min_iou: float = 0.4  # the least overlap of two boxes that can be of the same part
    label_mismatch_factor: float = 0.7  # multiplies the similarity of two boxes whose labels differ
    max_clustering_rounds: int = 30  # more are needed only if one source gave many copies of one box
    empty_places_per_candidate: float = 1.0  # assumed, since an image has no natural count of empty places
    degrees_of_freedom: float = 3.0  # of Student's t noise, whose heavy tails discount an outlying side
    fusion_iterations: int = 4  # of iteratively reweighted least squares, for each fused side
    prior_edge_error: float = 0.05  # a source's noise scale, before any data
    prior_box_count: float = 2.0  # boxes; the weight of that prior
    bias_prior_box_count: float = 10.0  # boxes; the weight of the prior that a source has no bias
    min_edge_error: float = 1e-3  # bounds the weight of the most precise source
    min_match_iou: float = 0.5  # the least overlap of two boxes with the same extent, as in `grade`
    min_competitor_iou: float = 0.1  # a rejected box with less overlap is no other extent of an accepted box
    prior_mismatch_rate: float = 0.05  # P(a source's box does not match the fused box), before any data
    prior_label_accuracy: float = 0.9  # P(a source gives a box its true label), before any data
    min_label_weight: float = 0.01  # log odds; a source's label never counts against that label
    error_iterations: int = 5  # alternations between fusing the boxes and estimating the sources' errors
    detection: DetectionConfig = DetectionConfig()


@dataclass(frozen=True)
class TextConfig:
    """The settings of the method for transcripts. Error rates are edits per word."""

    prior_error_rate: float = 0.1  # of a source, before any data
    prior_transcript_count: float = 3.0  # transcripts; the weight of that prior
    min_error_rate: float = 1e-4  # keeps the median error rate, which is a divisor, positive
    max_error_rate: float = 0.99  # keeps trust positive
    weight_exponent: int = 4  # a source's weight is (2 / (1 + error rate / median error rate)) ** this
    similarity_offset: float = 1.02  # similarity is this minus distance; above 1, so that it is never 0
    prior_coincidence_rate: float = 0.2  # P(two wrong words are the same word), before any data
    prior_pair_count: float = 20.0  # pairs of wrong words; the weight of that prior
    agreement_strength: float = 0.3  # a word's score is multiplied by support ** (-this * log(coincidence))
    spelling_share: float = 0.4  # the share of an alternative's score that a near-identical spelling gains
    max_comparisons: int = 20  # per transcript or word, with the most frequent others; keeps the time linear
    max_iter: int = 50  # iterations, unless the user sets `max_iter`
    tol: float = 1e-3  # largest change of an error rate, unless the user sets `tol`
