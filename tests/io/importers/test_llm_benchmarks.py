import json
from dataclasses import replace

import polars as pl
import pytest

import troth
from tests.support.exports import format_json_lines, read_games
from troth.io import ReadOptions, read_table
from troth.pairwise.inputs import COMPARISON_SCHEMA

LENGTH_SCHEMA = replace(
    COMPARISON_SCHEMA,
    optional_roles=("judge", "prompt", "left_length", "right_length"),
    numeric_roles=("left_length", "right_length"),
)


def make_alpaca_records(preferences, model="kite"):
    common_fields = {"generator_1": "base", "generator_2": model, "output_1": "no", "output_2": "café!"}
    return [
        {"instruction": f"task {index}", "annotator": "judge", "preference": preference, **common_fields}
        for index, preference in enumerate(preferences)
    ]


def make_mt_bench_record(first_winner, second_winner, **fields):
    common_fields = {"question_id": 81, "model_1": "kite", "model_2": "lark", "judge": ["judge", "pair-v2"]}
    return {**common_fields, "g1_winner": first_winner, "g2_winner": second_winner, **fields}


def format_judge_prompt(first_answer, second_answer, brackets=("[", "]")):
    opening, closing = brackets
    return "".join(
        f"{opening}The Start of Assistant {side}'s Answer{closing}\n{answer}\n"
        f"{opening}The End of Assistant {side}'s Answer{closing}\n\n"
        for side, answer in (("A", first_answer), ("B", second_answer))
    )


def read_lengths(data):
    table = read_table(data, LENGTH_SCHEMA, ReadOptions())
    return [
        row
        for part in table.parts
        for batch in part()
        for row in batch.rows["left_length", "right_length"].rows()
    ]


@pytest.mark.parametrize("container", ["json", "csv", "table"])
def test_alpaca_eval_preferences(write_input, container):
    records = make_alpaca_records([1.0, 1.49, 1.5, 0.0, 1.9999, 2.0, None, -1.0])
    data = pl.DataFrame(records)
    if container != "table":
        data = write_input(json.dumps(records) if container == "json" else data.write_csv())
    games, dropped = read_games(data)
    assert [game[2] for game in games] == ["(left)", "(left)", "(tie)", "(tie)", "(right)", "(right)"]
    assert dropped == {"no verdict": 2}
    assert set(read_lengths(data)) == {(2, 5)}


@pytest.mark.parametrize(
    "options", [{}, {"left": "generator_1", "right": "generator_2"}, {"winner": "preference"}]
)
def test_alpaca_eval_directory_is_ranked(write_input, options):
    for model, preferences in {"kite": [1.9, 1.8, 1.7, 1.2], "lark": [1.1, 1.3, 1.2, 1.6]}.items():
        write_input(json.dumps(make_alpaca_records(preferences * 5, model)), f"in/{model}/annotations.json")
        write_input('[{"instruction": "a", "output": "b"}]', f"in/{model}/model_outputs.json")
    board = troth.leaderboard("in", **options)
    assert board.items["item"].to_list() == ["kite", "base", "lark"]
    assert (board.summary["format"], board.summary["ignored_files"]) == ("alpaca-eval", 2)


@pytest.mark.parametrize("preference", [0.7, 3, "high"])
def test_alpaca_eval_invalid_preference_raises(preference):
    with pytest.raises(troth.InputError, match=r"record 1: .*preference"):
        troth.leaderboard(make_alpaca_records([preference]))


def test_mt_bench_counts_both_games_with_the_sides_as_shown(write_input):
    prompts = {
        "g1_user_prompt": format_judge_prompt("a", "bbb"),
        "g2_user_prompt": format_judge_prompt("bbb", "a"),
    }
    records = [make_mt_bench_record("model_1", "model_1", **prompts), make_mt_bench_record("tie", "error")]
    path = write_input(format_json_lines(records), "in.jsonl")
    games, dropped = read_games(path)
    assert games == [
        ("kite", "lark", "(left)", "judge"),
        ("lark", "kite", "(right)", "judge"),
        ("kite", "lark", "(tie)", "judge"),
    ]
    assert dropped == {"no verdict": 1}
    assert read_lengths(path) == [(1, 3), (3, 1), (None, None)]


def test_mt_bench_second_game_can_decide_the_order():
    records = [make_mt_bench_record("model_1", "model_2")] * 6 + [
        make_mt_bench_record("model_2", "model_2")
    ] * 3
    assert troth.leaderboard(records).items["item"].to_list() == ["lark", "kite"]
    first_games = troth.leaderboard(records, winner="g1_winner", judge="none")
    assert first_games.items["item"].to_list() == ["kite", "lark"]


def test_mt_bench_verdict_from_scores_counts_once():
    assert len(read_games([make_mt_bench_record("model_1", "model_1", m1_score=9, m2_score=2)])[0]) == 1


def test_mt_bench_conversation_is_measured_by_its_last_answer():
    prompt = "".join(
        f"<|The Start of Assistant {side}'s Conversation with User|>\n\n### User:\nq\n\n"
        f"### Assistant {side}:\nfirst\n\n### User:\nq\n\n### Assistant {side}:\n{answer}\n\n"
        f"<|The End of Assistant {side}'s Conversation"
        for side, answer in (("A", "xy"), ("B", "z"))
    )
    assert read_lengths([make_mt_bench_record("tie", "error", g1_user_prompt=prompt)]) == [(2, 1)]


def test_arena_hard_swaps_the_baseline_in_the_second_game(write_input):
    prompt = format_judge_prompt("a", "bb", ("<|", "|>"))
    old_record = {"question_id": "q", "model": "kite", "judge": "j"}
    old_record["games"] = [{"score": "B>>A", "user_prompt": prompt}, {"score": "A>B"}]
    new_record = {"uid": "q", "model": "lark", "baseline": "base", "judge": "j"}
    new_record["games"] = [None, {"score": "A=B", "prompt": [{"content": "system"}, {"content": prompt}]}]
    path = write_input(format_json_lines([old_record, new_record]), "in.jsonl")
    games, dropped = read_games(path)
    assert games == [
        ("(baseline)", "kite", "(right)", "j"),
        ("kite", "(baseline)", "(left)", "j"),
        ("lark", "base", "(tie)", "j"),
    ]
    assert dropped == {"no verdict": 1}
    assert read_lengths(path) == [(1, 2), (None, None), (1, 2)]


def test_length_covariate_needs_no_further_column():
    records = [
        record | {"output_2": "x" * (9 if record["preference"] == 2 else 1), "output_1": "x" * 3}
        for record in make_alpaca_records([1, 2] * 20)
    ]
    assert troth.leaderboard(records, covariates=["length"]).covariates["effect"].item() > 0


@pytest.mark.parametrize(
    "records", [make_alpaca_records([1, 2]), [make_mt_bench_record("model_1", "model_2")]]
)
def test_converted_fields_are_not_reported_as_ignored(write_input, records):
    path = write_input(json.dumps([{**record, "dataset": "koala"} for record in records]), "in.json")
    assert troth.leaderboard(path).summary["ignored_columns"] == ["dataset"]
