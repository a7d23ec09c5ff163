"""A simulated Community Notes download, with two camps and notes of known types."""

import numpy as np
import polars as pl

START_MILLIS = 1_780_000_000_000
HOUR_MILLIS = 3_600_000
RATER_COUNT = 80
# Each type's probabilities of a Helpful rating in the two camps. Note n has type n % 4.
HELPFUL_PROBABILITIES = np.array([(0.95, 0.95), (0.03, 0.03), (0.95, 0.05), (0.05, 0.95)])
CONTRARIAN = "r0"
LATE_RATER = "r1"
POOR_AUTHOR = "r2"
DISPUTED_NOTE = "1000"  # rated Helpful by most, and called incorrect by the rest


def simulate_notes_download(note_count=60, seed=0):
    """Return the tables `ratings`, `notes` and `history`. Note n has the id 1000 + n."""
    rng = np.random.default_rng(seed)
    is_rated = rng.random((note_count, RATER_COUNT)) < 0.7
    is_rated[:2] = True
    notes, raters = np.nonzero(is_rated)
    is_helpful = rng.random(len(notes)) < HELPFUL_PROBABILITIES[notes % 4, raters % 2]
    is_helpful ^= raters == 0
    is_disputed = (notes == 0) & (raters >= RATER_COUNT - 8)
    is_helpful &= ~is_disputed
    delays = rng.integers(24 * HOUR_MILLIS, size=len(notes)) + (raters == 1) * 48 * HOUR_MILLIS
    ratings = pl.DataFrame(
        {
            "noteId": 1000 + notes,
            "raterParticipantId": [f"r{rater}" for rater in raters],
            "createdAtMillis": START_MILLIS + notes * HOUR_MILLIS + delays,
            "helpfulnessLevel": np.where(is_helpful, "HELPFUL", "NOT_HELPFUL"),
            "notHelpfulIncorrect": 1 * (is_disputed | (~is_helpful & (rng.random(len(notes)) < 0.1))),
            "notHelpfulOther": 1 * (~is_helpful & ~is_disputed),
            "notHelpfulSpamHarassmentOrAbuse": 1 * (~is_helpful & (rng.random(len(notes)) < 0.02)),
        }
    )
    indices = np.arange(note_count)
    common = pl.DataFrame(
        {
            "noteId": 1000 + indices,
            "noteAuthorParticipantId": [POOR_AUTHOR if index == 1 else f"a{index}" for index in indices],
            "createdAtMillis": START_MILLIS + indices * HOUR_MILLIS,
        }
    )
    statuses = ["CURRENTLY_RATED_HELPFUL", "CURRENTLY_RATED_NOT_HELPFUL", *["NEEDS_MORE_RATINGS"] * 2]
    return {
        "ratings": ratings,
        "notes": common.with_columns(
            tweetId=indices // 3,
            classification=pl.lit("MISINFORMED_OR_POTENTIALLY_MISLEADING"),
            summary=pl.lit("<b>"),
        ),
        "history": common.with_columns(
            currentStatus=pl.lit("NEEDS_MORE_RATINGS"),
            currentCoreStatus=pl.Series(statuses).gather(indices % 4),
        ),
    }


def write_notes_download(directory, tables):
    directory.mkdir(exist_ok=True)
    for name, table in tables.items():
        table.write_csv(directory / f"{name}-00000.tsv", separator="\t")
    return directory
