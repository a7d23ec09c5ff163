import shutil

import pytest

import troth
from tests.support.exports import list_parts, list_sources


def export_objects(format, object_ids, directory):
    if format == "brat":
        kind, coordinates = "spans", {"start": 0, "end": 3}
        documents = [{"object": name, "text": f"Zoë in {name}"} for name in object_ids]
    else:
        kind, coordinates = "boxes", {"x1": 10, "y1": 10, "x2": 50, "y2": 50}
        documents = [{"object": name, "width": 100, "height": 100} for name in object_ids]
    rows = [{"source": "ann", "object": name, "value": "cat", **coordinates} for name in object_ids]
    troth.resolve(rows, "voting", kind).export(directory, format, documents=documents)


@pytest.mark.parametrize("format", ["yolo", "brat"])
@pytest.mark.parametrize(
    "object_ids", [["v1/f", "v2/f"], ["d/f", "e.v1"], ["d/e/f", "d/e/g"], ["train/f", "val/f"]]
)
def test_export_with_subdirectories_is_read_back(write_input, format, object_ids):
    export_objects(format, object_ids, "out")
    for path in ("out", shutil.make_archive("archive", "zip", "out")):
        result = troth.resolve(path, "voting")
        assert [part[0] for part in list_parts(result)] == object_ids
        assert len(list_sources(result)) == 1


@pytest.mark.parametrize("format", ["yolo", "brat"])
def test_each_export_is_one_annotator(write_input, format):
    for annotator in ("ann", "bo"):
        export_objects(format, ["v1/f", "v2/f"], annotator)
    result = troth.resolve(["ann", "bo"], "voting")
    assert result.answers.select("object", "support").rows() == [("v1/f", 2), ("v2/f", 2)]
    assert list_sources(result) == ["ann", "bo"]
