import pytest

import troth
from tests.support.reading import parse_votes
from troth.io import detect_input_type


def format_election(vote_type, *ballots):
    projects = 'PROJECTS\nproject_id;cost;name\n1;500;"Bench; oak"\n2;900;Pond\n3;700;Shed\n'
    votes = "".join(f"{index};{ballot}\n" for index, ballot in enumerate(ballots))
    return f"META\nkey;value\nvote_type;{vote_type}\n{projects}VOTES\nvoter_id;vote;points\n{votes}"


@pytest.mark.parametrize("options", [{}, {"item": "vote"}])
def test_approval_ballots_are_likes(write_input, options):
    path = write_input(format_election("approval", *["1,2", "1", "1,2", "1,3", "2"] * 6), "in.pb")
    items = troth.rank(path, **options).items
    assert items.select("item", "text").rows() == [("1", "Bench; oak"), ("2", "Pond"), ("3", "Shed")]
    assert detect_input_type(path) == "votes"


def test_other_ballots_need_an_option(write_input):
    path = write_input(format_election("cumulative", "2,1;7,3"), "in.pb")
    with pytest.raises(troth.InputError, match="vote='points'"):
        troth.rank(path)
    assert parse_votes(path, vote="points").rows == [("0", "2", "7"), ("0", "1", "3")]
    assert parse_votes(path, vote="vote").values == ["1", "1"]


def test_invalid_inputs_raise(write_input):
    path = write_input(format_election("approval", "1,9"), "in/a.pb")
    with pytest.raises(troth.InputError, match="'9' is not in PROJECTS"):
        troth.rank(path)
    with pytest.raises(troth.InputError, match="Use troth rank"):
        troth.resolve(path)
    write_input(format_election("approval", "1"), "in/b.pb")
    with pytest.raises(troth.InputError, match="separate elections"):
        troth.rank("in")
