"""Synthetic exports of Polis, Label Studio and MTurk, and a JSON Lines formatter, for the importer tests."""

import json
from collections import Counter

from tests.support.reading import format_rows
from troth.io import ReadOptions
from troth.pairwise.inputs import COMPARISON_SCHEMA, read_comparisons

POLIS_VOTE_LOG = (
    "timestamp,datetime,comment-id,voter-id,vote\n"
    "9,,0,0,1\n"
    "5,,0,0,-1\n"
    "6,,1,0,-1\n"
    "7,,0,1,0\n"
    "8,,2,1,1\n"
    "8,,3,1,1\n"
)
POLIS_VOTE_MATRIX = (
    "participant,xid,group-id,n-comments,n-votes,n-agree,n-disagree,0,1,2,3\n"
    "0,ann@example.org,0,0,2,1,1,1,-1,,\n"
    "1,bo@example.org,,0,3,2,0,0,,1,1\n"
)


def make_annotation(annotator, extra_fields=None, **values_by_question):
    """Return a Label Studio annotation with one result for each question."""
    results = [{"from_name": question, "value": value} for question, value in values_by_question.items()]
    return {"completed_by": annotator, "result": results, **(extra_fields or {})}


CAT_CHOICE = {"choices": ["cat"]}
DOG_CHOICE = {"choices": ["dog"]}
LABEL_STUDIO_TASKS = [
    {
        "id": 1,
        "data": {"image": "a.png"},
        "predictions": [make_annotation(9, pet=DOG_CHOICE)],
        "drafts": [make_annotation(9, pet=DOG_CHOICE)],
        "annotations": [
            make_annotation({"id": 5, "email": "ann@example.org"}, {"ground_truth": True}, pet=CAT_CHOICE),
            make_annotation(
                6, pet={"choices": ["dog", "cat"]}, why={"text": ["Both"]}, box={"x": 1, "choices": ["a"]}
            ),
            make_annotation(7, {"was_cancelled": True}, pet=DOG_CHOICE),
        ],
    },
    {"id": 2, "data": {"image": "b.png"}, "annotations": [make_annotation(5, pet=DOG_CHOICE)]},
    {"id": 3, "data": {"image": "c.png"}, "annotations": []},
]


def make_mturk_batch(answer_columns, *rows):
    """Return MTurk batch results as CSV. Each row starts with the HIT, worker, status and URL."""
    header = ["HITId", "WorkerId", "AssignmentStatus", "Input.url", *answer_columns, "Approve", "Reject"]
    return format_rows(['"' + cell.replace('"', '""') + '"' for cell in row] for row in (header, *rows))


def format_json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def read_games(data, **options):
    """Return the rows (left, right, winner, judge) of a pairwise export, and the counts of dropped games."""
    table = read_comparisons(data, ReadOptions.from_keywords(options, COMPARISON_SCHEMA))
    batches = [batch for part in table.parts for batch in part()]
    games = [game for batch in batches for game in batch.rows["left", "right", "winner", "judge"].rows()]
    return games, dict(sum((Counter(batch.dropped) for batch in batches), Counter()))


def make_coco(*annotations, images=None, categories=("crack", "rust"), first_category_id=1):
    """Return a COCO file as JSON. By default an annotation is a box of the first category on `a.jpg`."""
    default_images = [{"id": 7, "file_name": "a.jpg"}, {"id": 8, "file_name": "b.jpg"}]
    default_fields = {"image_id": 7, "category_id": first_category_id, "bbox": [160, 120, 320, 60]}
    dataset = {
        "images": [{"width": 640, "height": 480, **image} for image in images or default_images],
        "annotations": [
            {"id": index, **default_fields, **fields} for index, fields in enumerate(annotations)
        ],
        "categories": [{"id": id, "name": name} for id, name in enumerate(categories, first_category_id)],
    }
    return json.dumps(dataset)


def list_parts(result):
    """Return the rows (object, value, coordinates...) of a resolution of boxes or spans."""
    return result.answers.select("object", "value", *result.kind.coordinates).rows()


def list_sources(result):
    return sorted(result.sources["source"])
