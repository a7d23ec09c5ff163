"""The Community Notes importer, on synthetic downloads."""

import gzip

import pytest

from tests.support.reading import format_rows, parse_votes
from troth.core.errors import InputError


def test_old_and_new_rating_formats_are_combined_with_notes_and_statuses(write_input):
    old_ratings = [
        ("noteId", "participantId", "helpful", "notHelpful"),
        (1, "A", 1, 0),
        (2, "A", 0, 1),
        (3, "A", 0, 0),
    ]
    new_ratings = [
        ("brandNew", "helpfulnessLevel", "raterParticipantId", "noteId", "helpful", "suggestion"),
        ("", "SOMEWHAT_HELPFUL", "B", 1, 1, '"Add a\nsource'),
        ("", "NOT_HELPFUL", "C", 1, 0, 'say "why"'),
    ]
    notes = [
        ("noteId", "createdAtMillis", "classification", "summary"),
        (1, 1, "MISINFORMED_OR_POTENTIALLY_MISLEADING", '"Q&amp;A &quot;x&quot; &amp;lt;'),
        (2, 1, "NOT_MISLEADING", "Old"),
        (3, 1_700_000_000_000, "NOT_MISLEADING", "New"),
    ]
    statuses = [("noteId", "currentStatus"), (1, "CURRENTLY_RATED_HELPFUL"), (4, "NEEDS_MORE_RATINGS")]
    write_input(format_rows(old_ratings, "\t"), "x/noteRatings/ratings-00000.tsv")
    write_input(gzip.compress(format_rows(new_ratings, "\t").encode()), "x/noteRatings/ratings-00001.tsv")
    write_input(format_rows(notes, "\t"), "x/notes-00000.tsv")
    write_input(format_rows(statuses, "\t"), "x/noteStatusHistory-00000.tsv")
    write_input("participantId\tmodelingGroup\nA\t1\n", "x/userEnrollment-00000.tsv")
    loaded = parse_votes("x")
    assert loaded.rows == [("A", "1", 1), ("A", "2", 0), ("B", "1", 0.5), ("C", "1", 0)]
    assert loaded.dropped == {"no helpfulness rating": 1, "line without a note id": 1}
    assert loaded.table.items.drop("x_misleading").rows() == [
        ("1", '"Q&A "x" &lt;', "CURRENTLY_RATED_HELPFUL", True),
        ("2", "Old", None, False),
        ("3", "New", None, True),
        ("4", None, "NEEDS_MORE_RATINGS", True),
    ]


@pytest.mark.parametrize(
    ("row", "expected_message"),
    [("1.7E+18\tA\tHELPFUL", "rounded"), ("1\tA\tGREAT", "is not a valid helpfulnessLevel")],
)
def test_invalid_rating_is_reported_with_its_line(write_input, row, expected_message):
    with pytest.raises(InputError, match=f"line 3: .*{expected_message}"):
        parse_votes(write_input(f"noteId\tparticipantId\thelpfulnessLevel\n1\tB\tHELPFUL\n{row}\n"))


def test_auxiliary_files_are_ignored_even_if_passed_explicitly(write_input):
    paths = [
        write_input("noteId\traterParticipantId\thelpfulnessLevel\n1\tA\tHELPFUL\n", "ratings.tsv"),
        write_input("participantId\tenrollmentState\nA\tearnedIn\n", "userEnrollment.tsv"),
        write_input(
            'tweetId\tsourceLinks\tnoteRequestFeedEligibleAtMillis\n1\t["u"]\t-1\n', "noteRequests.tsv"
        ),
    ]
    assert parse_votes(paths).rows == [("A", "1", 1)]


def test_post_is_the_thread_of_its_notes(write_input):
    paths = [
        write_input("noteId\traterParticipantId\thelpfulnessLevel\n1\tA\tHELPFUL\n", "ratings.tsv"),
        write_input("noteId\ttweetId\tsummary\n1\t1783159712986382830\tContext\n", "notes.tsv"),
    ]
    assert parse_votes(paths).table.items["thread"].to_list() == ["1783159712986382830"]
