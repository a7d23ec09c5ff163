import json
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import troth
from tests.support.exports import list_parts, make_annotation, make_coco
from troth.cli.app import app


@pytest.fixture
def result(write_input):
    for annotator in ("ann", "bo"):
        write_input(make_coco({"category_id": 6}, first_category_id=5), f"in/{annotator}.json")
    return troth.resolve("in")


def resolve_boxes(*object_ids, value="cat"):
    corners = {"x1": -10, "y1": 0, "x2": 50, "y2": 20}
    rows = [{"source": "ann", "object": object_id, "value": value, **corners} for object_id in object_ids]
    return troth.resolve(rows, "voting", "boxes")


def test_pycocotools_and_troth_read_the_coco_file(result):
    path = troth.load(result.save("out")).export("merged.json", "coco")
    dataset = COCO(path)
    assert dataset.loadImgs(8) == [{"id": 8, "file_name": "b.jpg", "width": 640, "height": 480}]
    assert dataset.getCatIds(catNms=["rust"]) == [6]
    (box,) = dataset.loadAnns(dataset.getAnnIds(imgIds=7))
    assert (box["bbox"], box["category_id"], box["area"]) == ([160, 120, 320, 60], 6, 19200)
    evaluation = COCOeval(dataset, dataset.loadRes([dict(box)]), "bbox")
    evaluation.evaluate()
    assert evaluation.ious[7, 6].item() == 1
    assert list_parts(troth.resolve(path, "voting")) == list_parts(result)


def test_yolo_from_the_command_line_and_back_to_coco(result):
    result.save("out")
    assert CliRunner().invoke(app, ["export", "out", "--format", "yolo", "--out", "yolo"]).exit_code == 0
    assert Path("yolo/labels/a.txt").read_text() == "1 0.500000 0.312500 0.500000 0.125000\n"
    assert Path("yolo/labels/b.txt").read_text() == ""
    assert yaml.safe_load(Path("yolo/data.yaml").read_text())["names"] == {0: "crack", 1: "rust"}
    reread = troth.resolve("yolo", "voting")
    assert list_parts(reread) == [("a", "rust", 0.25, 0.25, 0.75, 0.375), ("b", *[None] * 5)]
    with pytest.raises(troth.InputError, match="requires the image's size"):
        reread.export("again.json", "coco")
    documents = {
        "object": ["a", "b"],
        "file_name": ["a.jpg", "b.jpg"],
        "width": [640] * 2,
        "height": [480] * 2,
    }
    path = reread.export("again.json", "coco", documents=documents)
    assert list_parts(troth.resolve(path, "voting")) == list_parts(result)


@pytest.mark.parametrize("size", [{}, {"original_width": 640, "original_height": 480}])
def test_label_studio_to_yolo(write_input, size):
    annotation = make_annotation(
        1, box={"x": 25, "y": 0, "width": 50, "height": 10, "rectanglelabels": ["cat"]}
    )
    annotation["result"][0] |= size
    task = {"id": 1, "data": {"image": "/data/upload/3/0a1b2c3d-pet.png"}, "annotations": [annotation]}
    troth.resolve(write_input(json.dumps([task]), "in.json"), "voting").export("yolo", "yolo")
    assert Path("yolo/labels/pet.txt").read_text() == "0 0.500000 0.050000 0.500000 0.100000\n"


def test_paths_stay_inside_the_directory_and_class_indices_are_kept(write_input):
    object_ids = ["../up.jpg", "/root.png", "https://example.org/web.jpg?size=2", "day/1.jpg", ".hidden"]
    documents = {"object": object_ids, "width": [100] * 5, "height": [100] * 5}
    resolve_boxes(*object_ids, value=2).export("out/yolo", "yolo", documents=documents)
    labels = Path("out/yolo/labels")
    names = {path.relative_to(labels).as_posix() for path in labels.rglob("*.txt")}
    assert names == {"up.txt", "root.txt", "web.txt", "day/1.txt", "%2Ehidden.txt"}
    assert (labels / "up.txt").read_text() == "2 0.250000 0.100000 0.500000 0.200000\n"


@pytest.mark.parametrize(
    ("format", "documents", "message"),
    [
        ("yolo", None, "requires the image's size"),
        ("yolo", {"object": ["a.jpg", "A.png"], "width": [99, 99], "height": [99, 99]}, "would share a file"),
        ("yolo", {"object": ["a.jpg"] * 2, "width": [1, 2]}, "different rows"),
        ("yolo", {"object": ["a.jpg"], "width": ["wide"]}, "must be a positive number"),
        ("brat", None, "holds spans, but the answers are boxes"),
        ("voc", None, "coco"),
    ],
)
def test_invalid_export_writes_nothing(write_input, format, documents, message):
    result = resolve_boxes("a.jpg", *(["A.png"] if "share" in message else []))
    with pytest.raises(troth.InputError, match=message):
        result.export("out", format, documents=documents)
    assert not list(Path().iterdir())


def test_export_replaces_neither_a_result_nor_its_input(result):
    with pytest.raises(troth.OutputError, match="holds a saved result"):
        result.export(result.save("out"), "yolo")
    with pytest.raises(troth.OutputError, match="was not written by troth"):
        result.export("in/ann.json", "coco")
    with pytest.raises(troth.OutputError, match="is the input"):
        troth.resolve(result.export("yolo", "yolo"), "voting").export("yolo", "yolo")
