"""The forms of `features`, and the errors for invalid ones."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import troth
from troth.io import ReadOptions
from troth.truth.features.reader import read_features

VECTORS = [[1.5, -2.0], [0.25, 4.0]]
TEXTS = ["one cat", "two dogs"]


def read_file(tmp_path, content, **keywords):
    (tmp_path / "features.csv").write_text(content)
    return read_features(tmp_path / "features.csv", ReadOptions(**keywords), {"object": "task"})


@pytest.mark.parametrize(
    "data",
    [
        np.array(VECTORS),
        dict(enumerate(VECTORS)),
        pd.DataFrame(VECTORS),
        pd.DataFrame({"id": [0, 1], "embedding": list(np.array(VECTORS))}, index=[7, 8]),
        pl.DataFrame({"object": [0, 1], "embedding": VECTORS}),
        pl.DataFrame({"object": [0, 1], "embedding": np.array(VECTORS, np.float32)}),
        {"object": [0, 1], "x": [1.5, 0.25], "y": [-2, 4]},
    ],
)
def test_numbers_in_memory(data):
    table = read_features(data, ReadOptions(), {})
    assert (table.objects.to_list(), table.numbers.to_numpy().tolist(), table.texts) == (
        [0, 1],
        VECTORS,
        None,
    )


@pytest.mark.parametrize(
    "data",
    [
        dict(enumerate(TEXTS)),
        list(enumerate(TEXTS)),
        np.array(TEXTS),
        pd.Series(TEXTS),
        pl.DataFrame({"id": [0, 1], "Text": TEXTS, "url": ["a", "b"]}),
    ],
)
def test_texts_in_memory(data):
    table = read_features(data, ReadOptions(), {})
    assert (table.objects.to_list(), table.texts.to_list(), table.numbers.width) == ([0, 1], TEXTS, 0)


@pytest.mark.parametrize(
    "content",
    [
        "object,x,y\na,1.5,-2\nb,0.25,4\n",
        "Task;X;Y\n a ;1,5;-2\n\nb;0,25;4\n;;\n",
        ",object,x,y,truth\n0,a,1.5,-2,1\n1,b,0.25,4,0\n2,a,1.5,-2,1\n",
        'object,embedding\na,"[1.5, -2]"\nb,[ 2.5e-1 4. ]\n',
        '{"object": "a", "embedding": [1.5, -2]}\n{"object": "b", "embedding": [0.25, 4]}\n',
    ],
    ids=["plain", "localized", "index, truth and a repeated row", "vectors as text", "JSON lines"],
)
def test_numbers_in_files(content, tmp_path):
    table = read_file(tmp_path, content)
    assert (table.objects.to_list(), table.numbers.to_numpy().tolist()) == (["a", "b"], VECTORS)


def test_parquet_may_have_vectors_and_text(tmp_path):
    pl.DataFrame({"object": [0, 1], "v": VECTORS, "text": TEXTS}).write_parquet(tmp_path / "features.parquet")
    table = read_features(tmp_path / "features.parquet", ReadOptions(), {})
    assert (table.numbers.to_numpy().tolist(), table.texts.to_list()) == (VECTORS, TEXTS)


def test_missing_values_and_unused_columns(tmp_path):
    table = read_file(tmp_path, "object,body,x,url,label\na,hi,NA,u,1\nb,,2,v,0\nc,,,w,1\n", text="body")
    assert table.objects.to_list() == ["a", "b"]
    assert (table.texts.to_list(), table.numbers["x"].to_list()) == (["hi", None], [None, 2])
    assert table.ignored_columns == ["url", "label"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,y\n1,2\n", "need a column 'object'"),
        ("object,title,body\na,b,c\n", "need numeric columns, or a column 'text'"),
        ("object,x\na,1\nb,2\nc,two\n", "line 4: 'two' is not a finite number"),
        ("object,x\na,1\nb,2\nc,inf\n", "line 4: 'inf' is not a finite number"),
        ("object,text\na,one\na,two\n", "two values in the column 'text' for object 'a'"),
        ("object,text\na,\n", "is empty"),
        ('object,v\na,"[1, 2]"\nb,[1]\n', "of the same length"),
        ("object,x,x\na,1,2\n", "two columns with the same name"),
    ],
)
def test_invalid_files(content, message, tmp_path):
    with pytest.raises(troth.InputError, match=message):
        read_file(tmp_path, content)


def test_features_of_other_objects_are_rejected():
    with pytest.raises(troth.InputError, match="None of the features' objects, such as 'b'"):
        troth.resolve([("ann", "a", "cat")], features={"b": "text"})
