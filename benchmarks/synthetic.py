"""Seeded inputs of any size, in memory or as files."""

import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from troth.io.importers.community_notes import NOT_HELPFUL_TAGS

CHUNK_ROWS = 1_000_000


def iter_vote_chunks(
    row_count: int, voter_count: int, item_count: int, seed: int = 0
) -> Iterator[pl.DataFrame]:
    """Two camps, 60 to 40, with heavy tails in activity and popularity. Rows come in random order."""
    rng = np.random.default_rng(seed)
    voter_polarity = np.where(rng.random(voter_count) < 0.6, -1, 1) * rng.uniform(0.3, 1, voter_count)
    quality_weight = rng.uniform(0.2, 1, voter_count)
    quality = rng.normal(0.3, 1, item_count)
    polarity = rng.normal(size=item_count)
    activity = rng.lognormal(0, 1.5, voter_count)
    popularity = rng.lognormal(0, 1.2, item_count)
    for start in range(0, row_count, CHUNK_ROWS):
        size = min(CHUNK_ROWS, row_count - start)
        voter = _sample_indices(rng, activity, size)
        item = _sample_indices(rng, popularity, size)
        is_up = rng.logistic(size=size) < 2 * (
            quality_weight[voter] * quality[item] + voter_polarity[voter] * polarity[item]
        )
        yield pl.DataFrame({"voter": voter, "item": item, "vote": np.where(is_up, 1, -1)})


def generate_votes(row_count: int, seed: int = 0) -> pl.DataFrame:
    return pl.concat(
        iter_vote_chunks(row_count, max(row_count // 140, 20), max(row_count // 80, 20), seed), rechunk=True
    )


def iter_claim_chunks(
    row_count: int, kind: str = "labels", label_count: int = 5, seed: int = 0
) -> Iterator[pl.DataFrame]:
    """Eight claims an object. For open values each object has its own candidates."""
    rng = np.random.default_rng(seed)
    source_count = max(row_count // 200, 20)
    skill = rng.beta(4, 2, source_count)
    activity = rng.lognormal(0, 1, source_count)
    for start in range(0, row_count, CHUNK_ROWS):
        size = min(CHUNK_ROWS, row_count - start)
        source = _sample_indices(rng, activity, size)
        object_index = rng.permutation(size) // 8
        truth = rng.integers(label_count, size=size // 8 + 1)[object_index]
        value = np.where(rng.random(size) < skill[source], truth, rng.integers(label_count, size=size))
        codes = pl.DataFrame({"source": source, "object": start // 8 + object_index, "value": value})
        if kind == "ratings":
            codes = codes.with_columns(
                value=np.clip(
                    np.rint(truth + rng.normal(size=size) / 2 / skill[source]), 0, label_count - 1
                ).astype(int)
            )
        if kind == "numbers":
            codes = codes.with_columns(value=np.round(100 * truth + rng.normal(size=size) / skill[source], 2))
        value_formats = {
            "labels": pl.format("label {}", "value"),
            "open": pl.format("v{}-{}", "object", "value"),
        }
        yield codes.select(
            source=pl.format("s{}", "source"),
            object=pl.format("o{}", "object"),
            value=value_formats.get(kind, pl.col("value")),
        )


def generate_claims(
    row_count: int, kind: str = "labels", label_count: int = 5, seed: int = 0
) -> pl.DataFrame:
    return pl.concat(iter_claim_chunks(row_count, kind, label_count, seed), rechunk=True)


def write_community_notes(directory: Path, row_count: int, shard_count: int = 8) -> None:
    """Zipped shards with 19-digit note ids, 64-character rater ids and tags, sized like the download."""
    voter_count = row_count * 7 // 1000
    item_count = row_count // 80
    rng = np.random.default_rng(1)
    raters = pl.Series(np.frombuffer(rng.bytes(32 * voter_count).hex().upper().encode(), "S64")).cast(
        pl.String
    )
    notes = 1_400_000_000_000_000_000 + np.cumsum(rng.integers(1, 10**11, item_count))
    creation_times = np.sort(rng.integers(1_650_000_000_000, 1_770_000_000_000, item_count))
    chunks = iter_vote_chunks(row_count, voter_count, item_count)
    directory.mkdir(parents=True, exist_ok=True)
    for shard, chunk_count in enumerate(
        map(len, np.array_split(np.arange(-(-row_count // CHUNK_ROWS)), shard_count))
    ):
        if not chunk_count:
            break
        name = f"ratings-{shard:05}"
        with (
            zipfile.ZipFile(directory / f"{name}.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
            archive.open(f"{name}.tsv", "w", force_zip64=True) as file,
        ):
            for index in range(chunk_count):
                chunk = next(chunks)
                ratings = chunk.select(
                    noteId=notes[chunk["item"]],
                    raterParticipantId=raters.gather(chunk["voter"]),
                    createdAtMillis=creation_times[chunk["item"]]
                    + rng.integers(3 * 86_400_000, size=len(chunk)),
                    helpfulnessLevel=pl.when(pl.col("vote") > 0)
                    .then(pl.lit("HELPFUL"))
                    .otherwise(pl.lit("NOT_HELPFUL")),
                    **{
                        f"notHelpful{tag}": (
                            (chunk["vote"] <= 0) & pl.Series(rng.random(len(chunk)) < 0.1)
                        ).cast(pl.Int8)
                        for tag in NOT_HELPFUL_TAGS
                    },
                )
                file.write(ratings.write_csv(separator="\t", include_header=index == 0).encode())


def write_claims(directory: Path, row_count: int, kind: str) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    for index, chunk in enumerate(iter_claim_chunks(row_count, kind)):
        chunk.write_parquet(directory / f"claims-{index:05}.parquet")


def _sample_indices(rng: np.random.Generator, weights: np.ndarray, size: int) -> np.ndarray:
    counts = rng.multinomial(size, weights / weights.sum())
    return rng.permutation(np.repeat(np.arange(len(weights)), counts))
