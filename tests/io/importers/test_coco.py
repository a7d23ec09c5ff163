import pytest

import troth
from tests.support.exports import list_parts, list_sources, make_coco

CRACK_BOX = ("a.jpg", "crack", 160, 120, 480, 180)
NO_BOX = ("b.jpg", None, None, None, None, None)


@pytest.mark.parametrize("path_pattern", ["in/{}.json", "in/{}/annotations/instances_default.json"])
def test_file_for_each_annotator_with_different_ids(write_input, path_pattern):
    images = [{"id": 1, "file_name": "b.jpg"}, {"id": 2, "file_name": "a.jpg"}]
    write_input(make_coco({}), path_pattern.format("ann"))
    other_file = make_coco({"image_id": 2, "category_id": 2}, images=images, categories=("rust", "crack"))
    write_input(other_file, path_pattern.format("bo"))
    result = troth.resolve("in", "voting")
    assert list_parts(result) == [CRACK_BOX, NO_BOX]
    assert list_sources(result) == ["ann", "bo"]
    assert result.answers["claims"].to_list() == [2, 2]


@pytest.mark.parametrize(
    "make_fields", [lambda name: {"rater": name}, lambda name: {"attributes": {"user_id": name}}]
)
def test_annotator_on_each_box_and_viewers_on_each_image(write_input, make_fields):
    images = [
        {"id": 7, "file_name": "a.jpg", "rater_list": ["ann", "bo", "cy"]},
        {"id": 8, "file_name": "b.jpg"},
    ]
    result = troth.resolve(
        write_input(make_coco(make_fields("ann"), make_fields("bo"), images=images), "in.json")
    )
    assert result.answers.select("object", "support", "claims").rows() == [("a.jpg", 2, 3)]
    assert result.summary["dropped"] == {"image with no annotator": 1}


def test_unknown_field_may_be_the_annotator(write_input):
    path = write_input(make_coco({"rad": "R1"}, {"rad": "R2"}), "in.json")
    with pytest.raises(troth.InputError, match="source='rad'"):
        troth.resolve(path)
    assert list_sources(troth.resolve(path, "voting", source="rad")) == ["R1", "R2"]
    assert list_sources(troth.resolve(path, "voting", source="(file)")) == ["in"]


def test_crowd_regions_and_empty_boxes_are_counted(write_input):
    result = troth.resolve(
        write_input(make_coco({}, {"iscrowd": 1}, {"bbox": [1, 1, 0, 5]}), "in.json"), "voting"
    )
    assert list_parts(result) == [CRACK_BOX, NO_BOX]
    assert sum(result.summary["dropped"].values()) == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (make_coco({"image_id": 99}), "which no image has"),
        (make_coco({"category_id": 99}), "not among its categories"),
        (make_coco({"bbox": [1, 2]}), "invalid structure"),
        (make_coco({}, images=[{"id": 7, "file_name": "a"}, {"id": 8, "file_name": "a"}]), "several images"),
        (make_coco({"rater": 1}, images=[{"id": 7, "file_name": "a", "raters": ["ann"]}]), "does not list"),
        (make_coco({})[:-5], "not valid JSON"),
    ],
)
def test_invalid_file_raises(write_input, content, message):
    with pytest.raises(troth.InputError, match=message):
        troth.resolve(write_input(content, "in.json"))


def test_files_that_share_no_image_raise(write_input):
    for name in ("ann", "bo"):
        write_input(make_coco({}, images=[{"id": 7, "file_name": f"{name}-a.jpg"}]), f"in/{name}.json")
    with pytest.raises(troth.InputError, match="No image has the same file_name"):
        troth.resolve("in")
    assert troth.resolve("in", "voting", object="id").answers["support"].to_list() == [2]


def test_coco_as_truth_and_in_other_jobs(write_input):
    path = write_input(make_coco({}), "in.json")
    assert troth.resolve(path, "voting").grade(path)["f1"] == 1
    for job in (troth.rank, troth.leaderboard):
        with pytest.raises(troth.InputError, match="Use troth resolve"):
            job(path)


def test_table_of_claims_beside_coco_raises(write_input):
    write_input(make_coco({}), "in/gold.json")
    write_input("source,object,value\na,o,x\n", "in/claims.csv")
    with pytest.raises(troth.InputError, match="both coco files and the table"):
        troth.resolve("in")


@pytest.mark.parametrize(("degrees", "expected"), [(0, (100, 50, 180, 70)), (90, (130, 20, 150, 100))])
def test_rotated_box_is_read_as_its_bounding_box(write_input, degrees, expected):
    dataset = make_coco({"bbox": [100, 50, 80, 20], "attributes": {"rotation": degrees}})
    result = troth.resolve(write_input(dataset, "in.json"), "voting")
    assert list_parts(result)[0][2:] == pytest.approx(expected)
