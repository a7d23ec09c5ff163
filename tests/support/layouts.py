"""Sample claims in the long and wide layouts, for the tests of column inference."""

import numpy as np
import pandas as pd
import polars as pl

LABEL_SETS = [["cat", "dog", "eel"], ["yes", "no"], ["0", "1"], list("12345")]

# Four sources label 12 objects. The source `di` is wrong on every second object.
_TRUE_ANIMALS = ["fox", "hare", "crow"] * 4
ANIMAL_CLAIMS = [
    (source, str(100 + index), _TRUE_ANIMALS[index - 1] if source == "di" and index % 2 else animal)
    for index, animal in enumerate(_TRUE_ANIMALS)
    for source in ("ann", "bo", "cy", "di")
]

# Independent ratings from 1 to 5 of 20 items by 4 sources, as a matrix and as a set of claims.
RATING_MATRIX = pd.DataFrame(
    np.random.default_rng(0).integers(1, 6, (20, 4)), [f"i{index}" for index in range(20)], [*"abcd"]
).rename_axis("item")
RATING_CLAIMS = {(source, item, str(rating)) for (item, source), rating in RATING_MATRIX.stack().items()}


def make_animal_table(*column_names, **cell_functions):
    """Return ANIMAL_CLAIMS under `column_names`, after a column for each `function(claim, row_index)`."""
    claims = pl.DataFrame(ANIMAL_CLAIMS, column_names, orient="row")
    extra_columns = {
        name: [compute_cell(claim, index) for index, claim in enumerate(ANIMAL_CLAIMS)]
        for name, compute_cell in cell_functions.items()
    }
    return pl.DataFrame({**extra_columns, **claims.to_dict()})


def generate_answers(rng, labels, object_count, source_count):
    """Return labels of shape (object_count, source_count): true with probability 0.6, otherwise uniform."""
    true_codes = rng.integers(len(labels), size=(object_count, 1))
    random_codes = rng.integers(len(labels), size=(object_count, source_count))
    is_true = rng.random((object_count, source_count)) < 0.6
    return np.array(labels)[np.where(is_true, true_codes, random_codes)]


def normalize_integer_values(claims):
    """Return the set of claims with each value formatted as an integer, so that `3.0` equals `3`."""
    return {(source, object_id, str(int(float(value)))) for source, object_id, value in claims}
