"""The settings of the classifier that is trained on the objects' features."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FeatureConfig:
    """The settings of the vectorization, the ridge regression and the scaling of its scores."""

    # Standard deviations at which a numeric feature is clipped, so that an outlier cannot decide an answer.
    max_z_score: float = 5
    # Characters of a text from which n-grams are counted. It bounds the time for long documents.
    max_text_length: int = 10_000
    # Characters in a character n-gram, which lets inflected and misspelt words share their evidence.
    character_ngram_length: int = 4
    # N-grams in the vocabulary, the most frequent first. It bounds the memory and the saved model.
    max_vocabulary_size: int = 200_000
    # Features times folds times labels in the ridge regression. With many labels it shortens the vocabulary.
    max_coefficient_count: int = 20_000_000
    # Folds of the cross-validation. More folds train on more objects, which matters only in a small input.
    max_fold_count: int = 10
    min_fold_count: int = 3
    # Folds times objects above which fewer than `max_fold_count` folds are used.
    fold_object_budget: int = 100_000
    # Ridge penalties, for feature vectors of about unit length. The search stops once the fit gets worse.
    penalties: tuple[float, ...] = (30, 10, 3, 1, 0.3, 0.1, 0.03)
    # Relative residual at which conjugate gradients stop. A closer solution does not change the answers.
    tolerance: float = 0.01
    # Iterations of conjugate gradients for each penalty.
    max_iterations: int = 100
    # The z-score of the held-out covariance with the labels at which features start to count. For useless
    # features it has a standard deviation of about 1.4, since each pair of objects enters the sum twice.
    min_z_score: float = 3.5
    # Upper limit on the root mean square of the classifier's log-odds, for labels that are separable.
    max_log_odds_scale: float = 20
