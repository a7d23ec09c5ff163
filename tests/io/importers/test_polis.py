"""The Polis importer, on synthetic exports."""

import json

import pytest

import troth
from tests.support.exports import POLIS_VOTE_LOG, POLIS_VOTE_MATRIX
from tests.support.reading import parse_claims, parse_votes
from troth.core.errors import InputError
from troth.core.table import VoteScale

COMMENTS = (
    "comment-id,moderated,is-meta,comment-body\n"
    '0,1,false,"Parks,\nplease"\n'
    "1,0,false,Roads\n"
    "2,-1,false,Spam\n"
    "3,1,true,I live here\n"
)


@pytest.fixture
def export_directory(write_input):
    """Write a complete export, and return the name of its directory."""
    write_input(POLIS_VOTE_LOG, "talk/votes.csv")
    write_input(POLIS_VOTE_MATRIX, "talk/participants-votes.csv")
    write_input(COMMENTS, "talk/comments.csv")
    write_input("topic,Our town\nviews,3\n", "talk/summary.csv")
    return "talk"


def test_directory_log_and_matrix_give_the_same_ranking(export_directory):
    from_directory = troth.rank(export_directory, method="mean")
    from_log = troth.rank(f"{export_directory}/votes.csv", method="mean")
    from_matrix = troth.rank(f"{export_directory}/participants-votes.csv", method="mean")
    assert from_directory.items.equals(from_log.items)
    assert from_log.items.equals(from_matrix.items)
    assert from_log.items.select("item", "text").rows() == [("0", "Parks,\nplease"), ("1", "Roads")]
    assert from_log.summary["dropped"] == {"on a rejected comment": 1, "on a meta statement": 1}
    assert "example.org" not in repr(
        (from_matrix.summary, from_matrix.voters.rows(), from_matrix.items.rows())
    )


def test_keep_rejected_and_polis_sign_options(export_directory):
    assert len(parse_votes(export_directory, keep_rejected=True).rows) == 6
    assert parse_votes(export_directory, polis_sign="database").table.scale == VoteScale(1, -1, True)


def test_minus_one_is_agreement_in_database_rows(write_input):
    ranking = troth.rank(write_input("pid,tid,vote,created\n0,0,-1,1\n0,1,1,1\n"), method="mean")
    assert ranking.items["item"].to_list() == ["0", "1"]


def test_several_conversations_are_rejected(write_input):
    write_input(POLIS_VOTE_LOG, "all/a/votes.csv")
    write_input(POLIS_VOTE_LOG, "all/b/votes.csv")
    for data in ("all", write_input("zid,pid,tid,vote\n1,0,0,1\n2,0,0,1\n")):
        with pytest.raises(InputError, match="Polis conversations"):
            parse_votes(data)


def test_similar_column_names_do_not_imply_the_polis_scale(write_input):
    assert parse_votes(write_input("comment_id,voter_id,vote\n1,1,0\n")).table.scale is None


def test_vote_matrix_with_external_ids_is_not_read_as_claims(write_input):
    with pytest.raises(InputError, match="Use troth rank"):
        parse_claims(write_input(POLIS_VOTE_MATRIX), transpose=True)


def test_importance_matrix_is_not_read_as_votes(write_input):
    votes_path = write_input(POLIS_VOTE_MATRIX, "talk/participant-votes.csv")
    importance_path = write_input(
        "participant,group-id,n-votes,n-important,0,1\n0,0,2,1,0,1\n", "talk/participant-importance.csv"
    )
    assert parse_votes("talk").rows == parse_votes(votes_path).rows
    with pytest.raises(InputError, match="contains no votes"):
        parse_votes(importance_path)


def test_statements_with_only_their_authors_vote_are_dropped(write_input):
    path = write_input(POLIS_VOTE_LOG, "votes.csv")
    write_input("comment-id,author-id,moderated,comment-body\n0,0,1,a\n1,1,0,b\n2,1,0,c\n", "comments.csv")
    loaded = parse_votes(path)
    assert {item for _, item, _ in loaded.rows} == {"0", "1"}
    assert loaded.dropped == {"on a statement that nobody was shown": 2}


def test_downloads_are_matched_by_conversation_id_and_not_by_timestamp(write_input):
    write_input(COMMENTS, "downloads/2025-01-06-1000-abc-comments.csv")
    write_input(COMMENTS.replace("0,1,", "0,-1,"), "downloads/2025-01-06-1002-xyz-comments.csv")
    write_input(POLIS_VOTE_LOG, "downloads/2025-01-05-0900-abc-votes.csv")
    path = write_input(POLIS_VOTE_LOG, "downloads/2025-01-06-1001-abc-votes (1).csv")
    for data in (path, "downloads"):
        assert {item for _, item, _ in parse_votes(data).rows} == {"0", "1"}
    write_input(POLIS_VOTE_MATRIX, "downloads/2025-01-06-1002-xyz-participant-votes.csv")
    with pytest.raises(InputError, match="different Polis conversations"):
        parse_votes("downloads")


def test_json_export_is_read_with_its_comments(write_input):
    votes = [
        {
            "participant_id": voter,
            "statement_id": item,
            "vote": 1 - item,
            "modified": 1.7e12,
            "conversation_id": "abc",
        }
        for voter in range(2)
        for item in range(3)
    ]
    comments = [
        {"statement_id": item, "participant_id": 0, "txt": f"t{item}", "is_meta": item == 1}
        for item in range(3)
    ]
    documents = {
        "votes": votes,
        "comments": comments,
        "math-pca2": {"group-clusters": [{"id": 0, "members": [0]}], "subgroups": [{"id": 0}], "n": 2},
        "conversation": {"topic": "x"},
    }
    for name, document in documents.items():
        write_input(json.dumps(document), f"dump/{name}.json")
    for data in ("dump/votes.json", "dump"):
        assert troth.rank(data, "mean").items.select("text", "score").rows() == [("t0", 1), ("t2", -1)]
