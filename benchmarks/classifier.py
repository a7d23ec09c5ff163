"""The gain from the objects' text, and the speed with numeric features beside scikit-learn and cleanlab.

    python -m benchmarks.classifier speed [OBJECTS]
    python -m benchmarks.classifier accuracy DATA

DATA has a directory for each crowd, with claims.csv, truth.csv, and the texts in objects.csv.
"""

import sys
import time
from pathlib import Path

import numpy as np
import polars as pl

import troth
from benchmarks.measure import print_header, print_row

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
FEATURE_COUNT = 384
LABEL_COUNT = 4
SOURCE_COUNT = 20
CLAIMS_PER_OBJECT = 3


def simulate_crowd(object_count):
    """Return a matrix of labels by object and source, correlated features, and the true labels."""
    rng = np.random.default_rng(0)
    truth = rng.integers(LABEL_COUNT, size=object_count)
    latent = rng.standard_normal((object_count, FEATURE_COUNT), np.float32)
    latent += rng.normal(0, 0.07, (LABEL_COUNT, FEATURE_COUNT)).astype(np.float32)[truth]
    # The spectrum decays as that of sentence embeddings does, so the fit is not trivially well conditioned.
    mixing = (
        rng.normal(size=(FEATURE_COUNT, FEATURE_COUNT)) / np.sqrt(np.arange(1, FEATURE_COUNT + 1))[:, None]
    )
    features = latent @ mixing.astype(np.float32)
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    shape = (object_count, SOURCE_COUNT)
    is_correct = rng.random(shape) < rng.uniform(0.4, 0.8, SOURCE_COUNT)
    labels = np.where(is_correct, truth[:, None], rng.integers(LABEL_COUNT, size=shape))
    is_claimed = rng.random(shape).argsort(axis=1) < CLAIMS_PER_OBJECT
    return np.where(is_claimed, labels, np.nan), features, truth


def resolve_with_troth(labels, features):
    objects, sources = np.nonzero(~np.isnan(labels))
    claims = pl.DataFrame(
        {"source": sources, "object": objects, "value": labels[objects, sources].astype(int)}
    )
    return troth.resolve(claims, kind="labels", features=features).answers["value"].to_numpy()


def resolve_with_crowdlab(labels, features):
    """Cross-validate a logistic regression on the vote, and give its probabilities to CROWDLAB."""
    from cleanlab.multiannotator import get_label_quality_multiannotator
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict

    votes = (labels[:, :, None] == np.arange(LABEL_COUNT)).sum(axis=1).argmax(axis=1)
    probabilities = cross_val_predict(LogisticRegression(), features, votes, cv=5, method="predict_proba")
    output = get_label_quality_multiannotator(
        labels, probabilities, return_detailed_quality=False, return_annotator_stats=False, verbose=False
    )
    return output["label_quality"]["consensus_label"].to_numpy()


def measure_speed(object_count=200_000):
    labels, features, truth = simulate_crowd(int(object_count))
    print_header("tool", "seconds", "CPU seconds", "accuracy")
    for name, resolve in (("troth", resolve_with_troth), ("scikit-learn, CROWDLAB", resolve_with_crowdlab)):
        resolve(labels[:1000], features[:1000])  # imports are not timed
        start = np.array([time.perf_counter(), time.process_time()])
        answers = resolve(labels, features)
        seconds = np.array([time.perf_counter(), time.process_time()]) - start
        print_row(name, *seconds.tolist(), float(np.mean(answers == truth)))


def measure_accuracy(data):
    print_header("set", "claims an object", "claims alone", "n-grams", "encoder", "shuffled text")
    for directory in sorted(path.parent for path in Path(data).glob("*/objects.csv")):
        claims, truth, texts = (
            pl.read_csv(directory / f"{name}.csv", infer_schema=False)
            for name in ("claims", "truth", "objects")
        )
        truth = truth.join(claims, "object", "semi")
        claims = claims[np.random.default_rng(0).permutation(len(claims))]
        variants = (
            {},
            {"features": texts},
            {"features": texts, "encoder": ENCODER},
            {"features": texts.with_columns(pl.col("text").shuffle(0))},
        )
        for claim_limit in (1, 2, len(claims)):
            sample = claims.filter(pl.int_range(pl.len()).over("object") < claim_limit)
            accuracies = (troth.resolve(sample, **options).grade(truth)["accuracy"] for options in variants)
            print_row(directory.name, claim_limit if claim_limit < len(claims) else "all", *accuracies)


if __name__ == "__main__":
    {"speed": measure_speed, "accuracy": measure_accuracy}[sys.argv[1]](*sys.argv[2:])
