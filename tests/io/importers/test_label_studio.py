"""The Label Studio importer, on synthetic exports."""

import json

import polars as pl
import pytest

import troth
from tests.support.exports import CAT_CHOICE, DOG_CHOICE, LABEL_STUDIO_TASKS, make_annotation
from tests.support.reading import parse_claims
from troth.core.errors import InputError


def format_tasks(*annotation_lists, data=None):
    """Return a JSON export with a task for each list of annotations."""
    return json.dumps(
        [
            {"id": task_id, "data": data or {"text": f"t{task_id}"}, "annotations": annotations}
            for task_id, annotations in enumerate(annotation_lists, 1)
        ]
    )


def make_raw_annotation(annotator, *results, **extra_fields):
    """Return an annotation with the given results, whose question is `label` by default."""
    results = [{"from_name": "label", **result} for result in results]
    return {"completed_by": annotator, "result": results, **extra_fields}


def write_flat_exports(write_input, annotations):
    """Write (task id, annotator, data, answers) tuples as CSV and as JSON-MIN, and return both paths."""
    records = [
        {**data, "id": task_id, **answers, "annotator": annotator, "annotation_id": index, "lead_time": index}
        for index, (task_id, annotator, data, answers) in enumerate(annotations)
    ]
    csv_records = [
        {
            key: value if isinstance(value, str | int) else json.dumps(value)
            for key, value in sorted(record.items())
        }
        for record in records
    ]
    return write_input(pl.DataFrame(csv_records).write_csv()), write_input(json.dumps(records), "min.json")


def test_json_export_and_storage_directory_give_the_same_claims(write_input):
    for task in LABEL_STUDIO_TASKS:
        write_input(json.dumps(task), f"bucket/{task['id']}")
    path = write_input(json.dumps(LABEL_STUDIO_TASKS))
    for data in (path, "bucket"):
        loaded = parse_claims(data)
        assert loaded.rows == [
            ("ann@example.org", "1", "cat"),
            ("6", "1", "cat | dog"),
            ("ann@example.org", "2", "dog"),
        ]
        assert sum(loaded.dropped.values()) == 3
        assert loaded.table.known.rows() == [("1", "cat")]
    assert parse_claims(path, object="image", value="why").rows == [("6", "a.png", "Both")]


def test_each_question_is_an_object_and_the_latest_revision_is_used(write_input):
    later = make_annotation(1, {"updated_at": "2024-02-01T10:00:00.5Z"}, pet=CAT_CHOICE, stars={"rating": 4})
    earlier = make_annotation(1, {"updated_at": "2024-01-01T10:00:00.123456Z"}, pet=DOG_CHOICE)
    path = write_input(json.dumps([{"id": 8, "annotations": [later, earlier]}]))
    answers = troth.resolve(path, method="voting").answers
    assert answers.select("object", "value").rows() == [("8/pet", "cat"), ("8/stars", "4")]


def test_task_data_in_a_flat_export_is_not_the_value(write_input):
    labels = ["good", "bad", "good", "good"]
    annotations = [
        (index // 2, index % 2, {"answer": f"reply {index // 2}"}, {"quality": label})
        for index, label in enumerate(labels)
    ]
    for path in write_flat_exports(write_input, annotations):
        assert parse_claims(path).values == labels


def test_csv_export_without_disagreement_requires_the_value_option(write_input):
    annotations = [(task_id, 1, {"answer": f"reply {task_id}"}, {"quality": "good"}) for task_id in range(2)]
    csv_path, json_path = write_flat_exports(write_input, annotations)
    assert (
        parse_claims(json_path).values == parse_claims(csv_path, value="quality").values == ["good", "good"]
    )
    with pytest.raises(InputError, match="which columns are answers"):
        parse_claims(csv_path)


def test_choices_and_ratings_in_a_flat_export(write_input):
    topics = [{"choices": ["a", "b"]}, {"choices": ["b", "a"]}, "c"]
    annotations = [
        (1, annotator, {"text": "t"}, {"topic": topic, "stars": [{"rating": 4}]})
        for annotator, topic in enumerate(topics)
    ]
    for path in write_flat_exports(write_input, annotations):
        assert parse_claims(path, value="topic").values == ["a | b", "a | b", "c"]
        assert parse_claims(path, value="stars").values == ["4"] * 3
        assert troth.resolve(path, value="topic").answers["value"].to_list() == ["a", "b"]


def test_per_image_choices_are_read_and_per_region_choices_are_dropped(write_input):
    image_choices = [
        {"value": value, "item_index": index} for index, value in enumerate((CAT_CHOICE, DOG_CHOICE))
    ]
    video_choice = {"from_name": "state", "value": {"choices": ["moving"], "sequence": [{"frame": 1}]}}
    box = {"from_name": "box", "id": "r", "value": {"x": 1, "y": 1, "width": 1, "height": 1}}
    box_choice = {"from_name": "size", "id": "r", "value": CAT_CHOICE}
    annotation = make_raw_annotation(1, *image_choices, video_choice, box, box_choice)
    loaded = parse_claims(write_input(format_tasks([annotation])))
    assert loaded.rows == [("1", "1/0", "cat"), ("1", "1/1", "dog")]
    assert loaded.dropped["answer about a region"] == 2


def test_rejected_annotation_is_dropped_unless_later_accepted_or_updated(write_input):
    rejection = {"id": 9, "accepted": False}
    acceptance = {"id": 10, "accepted": True}
    review_states = [
        {"last_action": "rejected"},
        {"reviews": [rejection]},
        {"reviews": [acceptance, rejection]},
        {"reviews": [rejection], "last_action": "updated"},
    ]
    annotations = [make_annotation(index, state, pet=CAT_CHOICE) for index, state in enumerate(review_states)]
    path = write_input(format_tasks(annotations))
    assert [source for source, _, _ in parse_claims(path).rows] == ["2", "3"]
    assert len(parse_claims(path, keep_rejected=True).rows) == 4


def test_user_ids_are_distinct_across_instances_but_not_across_snapshots(write_input):
    for name, number in (("a", 1), ("b", 2)):
        data = {"image": f"/data/upload/1/0000000{number}-cat.png"}
        distinct_annotation = make_annotation(1, {"created_at": f"2025-01-0{number}"}, pet=CAT_CHOICE)
        write_input(format_tasks([distinct_annotation], data=data), f"installs/{name}/all.json")
        shared_annotation = make_annotation(1, {"created_at": "2025-01-01"}, pet=CAT_CHOICE)
        write_input(format_tasks([shared_annotation]), f"snapshots/{name}.json")
        conflicting_task = format_tasks([make_annotation(number, pet=CAT_CHOICE)], data={"text": name})
        write_input(conflicting_task, f"shuffled/{name}.json")
    assert parse_claims("installs", object="image").rows == [
        ("a/all/1", "cat.png", "cat"),
        ("b/all/1", "cat.png", "cat"),
    ]
    assert len(troth.resolve("installs").sources) == 2
    assert len(troth.resolve("snapshots").sources) == 1
    with pytest.raises(InputError, match="same ids to different tasks"):
        parse_claims("shuffled")


def test_spans_with_empty_superseded_and_ground_truth_annotations(write_input):
    def make_span(start):
        return {"start": start, "end": 9, "text": "word", "labels": ["PER"]}

    unanimous = [make_raw_annotation(annotator, {"value": make_span(4)}) for annotator in range(3)]
    mostly_empty = [
        make_raw_annotation(0, updated_at="2024-02-01"),
        make_raw_annotation(0, {"value": make_span(0)}, updated_at="2024-01-01"),
        make_raw_annotation(1),
        make_raw_annotation(2, {"value": make_span(4)}),
    ]
    with_ground_truth = [
        make_raw_annotation(0, {"value": make_span(2)}, ground_truth=True),
        make_raw_annotation(1),
        make_raw_annotation(2),
    ]
    path = write_input(format_tasks(unanimous, mostly_empty, with_ground_truth), "all.json")
    answers = troth.resolve(path, "voting").answers
    assert answers.select("start", "end", "value").rows() == [(4, 9, "PER"), (None,) * 3, (2, 9, "PER")]
    flat_annotations = [(1, annotator, {"text": "t"}, {"label": [make_span(4)]}) for annotator in range(2)]
    for path in write_flat_exports(write_input, flat_annotations):
        assert troth.resolve(path).answers.select("start", "end", "value").rows() == [(4, 9, "PER")]


@pytest.mark.parametrize(("rotation", "expected_corners"), [(0, (20, 20, 80, 60)), (90, (-20, 20, 20, 80))])
def test_rectangles_become_bounding_boxes_in_pixels(write_input, rotation, expected_corners):
    rectangle = {"x": 10, "y": 20, "width": 30, "height": 40, "rotation": rotation}
    region = {"id": "r", "original_width": 200, "original_height": 100}
    with_separate_label = make_raw_annotation(
        1,
        region | {"from_name": "box", "value": rectangle},
        region | {"value": rectangle | {"labels": ["car"]}},
    )
    with_inline_label = make_raw_annotation(2, region | {"value": rectangle | {"rectanglelabels": ["car"]}})
    answers = troth.resolve(write_input(format_tasks([with_separate_label, with_inline_label]))).answers
    assert answers.select("object", "value").rows() == [("1", "car")]
    assert answers.select("x1", "y1", "x2", "y2").row(0) == pytest.approx(expected_corners)


def test_multiple_choices_are_tags_and_an_empty_annotation_asserts_no_tags(write_input):
    both_choices = {"choices": ["cat", "dog"]}
    content = format_tasks(
        [make_annotation(annotator, pet=both_choices) for annotator in range(3)],
        [make_annotation(0, pet=CAT_CHOICE), make_annotation(1), make_annotation(2)],
        [
            make_annotation(0, {"ground_truth": True}, pet=DOG_CHOICE),
            make_annotation(1, pet=CAT_CHOICE),
            make_annotation(2, pet=CAT_CHOICE),
        ],
    )
    path = write_input(content)
    assert troth.resolve(path).answers["value"].to_list() == ["cat", "dog", None, "dog"]
    assert troth.resolve(path, kind="labels").answers["value"][0] == "cat | dog"
    path = write_input(format_tasks([make_annotation(0, pet=CAT_CHOICE)]))
    assert troth.resolve(path, kind="tags").answers["value"].to_list() == ["cat"]


def test_copies_of_a_task_in_several_projects_are_one_object(write_input):
    for project in (1, 2):
        tasks = [
            {
                "id": 100 * project + index,
                "project": project,
                "data": {"text": text},
                "annotations": [make_annotation(project, pet=CAT_CHOICE)],
            }
            for index, text in enumerate(("twice", "twice", "once"))
        ]
        write_input(json.dumps(tasks), f"in/{project}.json")
    assert [row[1] for row in parse_claims("in").rows] == ["100", "101", "102"] * 2
    assert len({row[1] for row in parse_claims("in", object="id").rows}) == 6


def test_time_series_span_has_its_label(write_input):
    annotation = make_annotation(
        1, label={"start": 10, "end": 20, "instant": False, "timeserieslabels": ["Run"]}
    )
    path = write_input(json.dumps([{"id": 1, "data": {}, "annotations": [annotation]}]), "in.json")
    assert troth.resolve(path, "voting").answers.select("start", "end", "value").rows() == [(10, 20, "Run")]
