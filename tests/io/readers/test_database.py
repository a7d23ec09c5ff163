"""SQLite files and a real PostgreSQL server as input."""

import gzip
import re
import sqlite3
import subprocess
import sys
import traceback
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

import troth
from tests.support.reading import PET_CLAIMS, parse_claims, parse_votes
from troth.cli.app import app
from troth.io.readers import database

PET_TABLES_SQL = f"""
    create table labels (worker text, task text, label text);
    insert into labels values {", ".join(map(str, PET_CLAIMS))};
    create table gold (object text, value text);
    insert into gold values ('p1', 'dog');
"""


@pytest.fixture(scope="module")
def input_database_url(postgres):
    """The URL of a PostgreSQL database that only this module uses."""
    with pytest.importorskip("psycopg").connect(postgres, autocommit=True) as connection:
        connection.execute("create database inputs")
    return f"{postgres.rpartition('/')[0]}/inputs"


def reset_postgres_schema(url, script):
    """Drop all tables in the database at `url`, and run `script` in it."""
    with pytest.importorskip("psycopg").connect(url) as connection:
        connection.execute(f"drop schema public cascade; create schema public; {script}")


@pytest.fixture(params=["sqlite", "postgres"])
def pet_database_url(request, write_input):
    """The URL of a database of each supported kind that has the tables of PET_TABLES_SQL."""
    if request.param == "sqlite":
        with closing(sqlite3.connect("my data?.db")) as connection:
            connection.executescript(PET_TABLES_SQL)
        return "sqlite:///my data?.db"
    url = request.getfixturevalue("input_database_url")
    reset_postgres_schema(url, PET_TABLES_SQL)
    return url


def test_table_query_and_side_table_are_read(pet_database_url, monkeypatch):
    monkeypatch.setattr(database, "FETCH_ROWS", 3)
    monkeypatch.setattr(database, "PARTITION_BLOCKS", 1)
    url = pet_database_url
    assert parse_claims(url).rows == PET_CLAIMS
    assert parse_claims(url, table="LABELS").rows == PET_CLAIMS
    dog_query = "select * from labels where label like 'd%'; -- dogs\n"
    assert parse_claims(url, query=dog_query).rows == PET_CLAIMS[2:]
    assert parse_claims(f"{url}#\ufeff-- As saved in a file\nselect * from labels").rows == PET_CLAIMS
    assert troth.resolve(url, known=f"{url}#gold").answers["value"].to_list() == ["dog", "dog"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"table": "labels; drop table labels"}, "no table named .* one of 'gold', 'labels'"),
        ({"table": "labels", "query": "select 1"}, "not both"),
        ({"query": "select * from labels where 1 = 0"}, "input is empty"),
        ({"query": "select missing_column from labels"}, "Cannot read .*missing_column"),
        ({"query": "delete from labels returning *"}, "Cannot read"),
        ({"query": "with deleted as (delete from labels returning *) select * from deleted"}, "Cannot read"),
        ({"query": "select * from labels; commit; delete from labels"}, "Cannot read"),
        ({"query": "vacuum into 'copy.db'"}, "Cannot read"),
    ],
)
def test_invalid_or_writing_query_raises_and_changes_nothing(pet_database_url, options, message):
    with pytest.raises(troth.InputError, match=message):
        troth.resolve(pet_database_url, **options)
    assert parse_claims(pet_database_url).rows == PET_CLAIMS
    assert not Path("copy.db").exists()


def test_sqlite_columns_with_mixed_types_are_read_as_text(write_input):
    with closing(sqlite3.connect("votes")) as connection:
        connection.executescript(
            "create table t (voter, item, vote);"
            "insert into t values (1, x'ff', 1.0), ('1a', 9007199254740993, -1), (2, 1.5, null)"
        )
    for path in ("votes", write_input(gzip.compress(Path("votes").read_bytes()), "votes.gz")):
        assert parse_votes(path).rows == [("1", "ff", "1"), ("1a", "9007199254740993", "-1")]


def test_table_option_for_a_csv_file_raises(write_input):
    with pytest.raises(troth.InputError, match="only to a database"):
        parse_votes(write_input("voter,item,vote\n1,1,1\n"), table="t")


def test_password_is_absent_from_all_output(postgres, postgres_server, write_input):
    query = (
        "select n % 3 as voter, n / 3 as item, n % 2 = 0 as vote, now() as time from generate_series(0, 8) n"
    )
    url = f"{postgres}#{query} -- {'long ' * 60}"
    run = CliRunner().invoke(app, ["rank", url, "--method", "mean", "--out", "out"], catch_exceptions=False)
    file_contents = b"".join(path.read_bytes() for path in Path("out").rglob("*") if path.is_file())
    assert troth.load("out").summary["votes"] == 9
    assert postgres_server.password.encode() not in file_contents + run.output.encode()


@pytest.mark.parametrize(
    "password", ["hush", "hush@hush", "hush/hush", "hush%zz", "hush#hush", "1?hush", "hush hush"]
)
@pytest.mark.parametrize("scheme", ["postgresql://", "postgresql+psycopg://", "postgress://", "postgresql:/"])
def test_password_is_absent_from_errors(postgres, scheme, password):
    with pytest.raises(troth.InputError) as error_info:
        troth.rank(f"{scheme}nobody:{password}@{postgres.rpartition('@')[2]}")
    assert "hush" not in "".join(traceback.format_exception(error_info.value)) + error_info.value.template


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("mysql://me:hush@127.0.0.1/forum", "not mysql://"),
        ("jdbc:postgresql://127.0.0.1/forum?password=hush", "not jdbc:postgresql://"),
        ("postgresql://me@127.0.0.1/forum?password=a&hush=1", "has a parameter"),
    ],
)
def test_unsupported_url_raises_with_the_cause_and_without_the_password(url, message):
    with pytest.raises(troth.InputError, match=message) as error_info:
        troth.rank(url)
    assert "hush" not in str(error_info.value)


def test_password_is_redacted_in_the_suggested_command(postgres, postgres_server):
    query = "select n % 3 as who, n / 3 as what, 'cat' as said from generate_series(0, 8) n"
    command = [sys.executable, "-m", "troth", "resolve", postgres, "--query", query]
    error_output = subprocess.run(command, capture_output=True, text=True).stderr
    assert ":***@" in error_output
    assert postgres_server.password not in error_output


# Minimal Lemmy and Discourse schemas, for the queries in docs/databases.md.
FORUM_TABLES_SQL = """
    create table post (id int, community_id int);
    create table comment (id int, creator_id int, post_id int, deleted bool, removed bool);
    create table comment_like (person_id int, comment_id int, score int2, published timestamptz);
    create table comment_actions (person_id int, comment_id int, vote_is_upvote bool, voted_at timestamptz);
    insert into post values (1, 2);
    insert into comment values (7, 9, 1, false, false), (8, 9, 1, false, true);
    insert into comment_like values (1, 7, 1, now()), (9, 7, 1, now()), (1, 8, -1, now());
    insert into comment_actions values (1, 7, true, now()), (9, 7, true, now()), (2, 7, null, null);
    create table categories (id int, read_restricted bool);
    create table topics (id int, category_id int, archetype text, deleted_at timestamp);
    create table posts (
        id int, user_id int, topic_id int, post_number int, post_type int, hidden bool, deleted_at timestamp,
        user_deleted bool default false);
    create table post_actions (
        user_id int, post_id int, post_action_type_id int, created_at timestamp, deleted_at timestamp);
    create table post_timings (user_id int, topic_id int, post_number int);
    insert into categories values (1, false);
    insert into topics values (1, 1, 'regular', null), (2, null, 'private_message', null);
    insert into posts values (7, 9, 1, 1, 1, false, null), (8, 9, 2, 1, 1, false, null);
    insert into post_actions values (1, 7, 2, now(), null), (2, 7, 2, now(), now()), (1, 8, 2, now(), null);
    insert into post_timings values (1, 1, 1), (9, 1, 1), (1, 2, 1);
    insert into posts values (6, 9, 1, 2, 1, false, null, true);
    insert into post_actions values (1, 6, 2, now(), null);
    insert into post_timings values (1, 1, 2);
"""


def test_documented_forum_queries_return_the_votes(input_database_url):
    reset_postgres_schema(input_database_url, FORUM_TABLES_SQL)
    page = (Path(__file__).parents[3] / "docs/databases.md").read_text(encoding="utf-8")
    *vote_queries, seen_query = re.findall(r"```sql\n(.*?)```", page, re.DOTALL)
    queries = [*vote_queries, f"select *, 1 as vote from ({seen_query}) s"]
    rows_per_query = [parse_votes(input_database_url, query=query).rows for query in queries]
    assert rows_per_query == [[("1", "7", "1")]] * 4


def test_compressed_copy_of_a_database_in_wal_mode_is_read(write_input):
    with closing(sqlite3.connect("pets.db")) as connection:
        connection.executescript(f"pragma journal_mode = wal; {PET_TABLES_SQL}")
    assert (
        parse_claims(write_input(gzip.compress(Path("pets.db").read_bytes()), "pets.gz")).rows == PET_CLAIMS
    )


@pytest.mark.parametrize(
    ("expression", "url_suffix"),
    [
        ("now()", "?options=-cDateStyle%3DSQL,DMY"),
        ("interval '1 day'", "?options=-cIntervalStyle%3Diso_8601"),
        ("'infinity'::timestamptz", ""),
        ("array['-infinity'::date]", ""),
    ],
)
def test_unused_time_column_is_ignored(postgres, expression, url_suffix):
    query = f"select 'a' as voter, 'x' as item, 1 as vote, {expression} as unused"
    assert parse_votes(postgres + url_suffix, query=query).rows == [("a", "x", "1")]


def test_times_do_not_depend_on_the_date_style_or_time_zone(postgres):
    query = """select 'a' as voter, 'x' as item, vote, time::timestamptz
        from (values (1, '2024-02-01 00:00+00'), (-1, '2024-01-02 00:00+00')) as votes (vote, time)"""
    url = f"{postgres}?options=-cDateStyle%3DSQL,DMY%20-cTimeZone%3DEurope/Berlin"
    for until, expected_score in [("2024-01-31 23:30Z", -1), ("2024-02-01 00:30Z", 1)]:
        assert (
            troth.rank(url, "mean", query=query, until=until, scale=(-1, 1)).items["score"][0]
            == expected_score
        )


def test_enum_array_is_a_list(input_database_url):
    reset_postgres_schema(
        input_database_url,
        """create type tag as enum ('cat', 'big dog');
        create table claims (source text, object text, value tag[]);
        insert into claims values ('a', 'o', '{cat,big dog}'), ('b', 'o', '{big dog,cat}')""",
    )
    assert set(troth.resolve(input_database_url, "voting", kind="tags").answers["value"]) == {
        "cat",
        "big dog",
    }


def test_table_without_select_privilege_is_skipped(input_database_url):
    reset_postgres_schema(
        input_database_url,
        f"{PET_TABLES_SQL}; create role analyst; grant usage on schema public to analyst;"
        "grant select on labels to analyst",
    )
    assert parse_claims(f"{input_database_url}?options=-crole%3Danalyst").rows == PET_CLAIMS
