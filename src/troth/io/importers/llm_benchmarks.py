"""Convert the judgments of AlpacaEval, MT-Bench and Arena-Hard to pairwise verdicts."""

import re
from collections.abc import Collection
from typing import Any

from troth.core.errors import InputError
from troth.core.formatting import quote_value
from troth.io.converters.answer_text import count_answer_characters
from troth.io.importers.converted import ConvertedSheet
from troth.io.importers.records import parse_nested_cell, read_records, wrap_structure_errors
from troth.io.importers.verdicts import (
    LEFT_WINS,
    RIGHT_WINS,
    TIE,
    AnswerLengths,
    VerdictCollector,
)
from troth.io.readers.base import Sheet
from troth.io.readers.json_parsing import JsonRecord

# The columns that hold the two items and the verdict. They are also each format's signature.
ALPACA_EVAL_COLUMNS = ("generator_1", "generator_2", "preference")
MT_BENCH_COLUMNS = ("model_1", "model_2", "g1_winner", "g2_winner")
ARENA_HARD_COLUMNS = ("model", "games")

_ALPACA_EVAL_TIES = (0, 1.5)  # version 1 wrote 0
_UNNAMED_BASELINE = "(baseline)"  # Arena-Hard 0.1 does not record the baseline's name
_ARENA_HARD_OUTCOMES = {
    **dict.fromkeys(("A>B", "A>>B", "B<A", "B<<A"), LEFT_WINS),
    **dict.fromkeys(("B>A", "B>>A", "A<B", "A<<B"), RIGHT_WINS),
    **dict.fromkeys(("A=B", "B=A"), TIE),
}
# The markers around an answer in a judge's prompt. MT-Bench encloses them in [], and Arena-Hard in <||>.
_ANSWER_START_PATTERN = r"The Start of Assistant {side}'s (?:Answer|Conversation with User)(?:\]|\|>)"
_ANSWER_END_PATTERN = r"(?:\[|<\|)The End of Assistant {side}'s "


def convert_alpaca_eval(sheet: Sheet) -> ConvertedSheet:
    """Convert AlpacaEval's annotations. `preference` is 1 plus the probability that the second output wins.

    The more probable output wins, as in AlpacaEval's own count of wins.
    """
    collector = VerdictCollector(sheet, "alpaca-eval")
    for record_index, record in enumerate(read_records(sheet)):
        location = f"{sheet.name}, record {record_index + 1}"
        with wrap_structure_errors("an AlpacaEval annotation with a numeric preference", location):
            collector.add_game(
                record_index,
                items=(record.get("generator_1"), record.get("generator_2")),
                winner=_parse_preference(record.get("preference"), location),
                judge=record.get("annotator"),
                prompt=record.get("instruction"),
                lengths=(
                    count_answer_characters(record.get("output_1")),
                    count_answer_characters(record.get("output_2")),
                ),
                other_fields=_omit_fields(record, ("output_1", "output_2", "raw_completion")),
            )
    return collector.build_sheet((*ALPACA_EVAL_COLUMNS, "annotator", "instruction"))


def _parse_preference(cell: Any, location: str) -> str | None:
    """Return the outcome for a `preference`, or None if it is empty or -1, which marks a failed judgment."""
    preference = float(str(cell).replace(",", ".")) if cell not in (None, "") else -1
    if preference == -1 or preference != preference:  # NaN is not equal to itself
        return None
    if preference in _ALPACA_EVAL_TIES:
        return TIE
    if not 1 <= round(preference, 6) <= 2:  # a sum of probabilities may have a rounding error
        raise InputError(f"{location}: preference must be 0, or from 1 to 2; got {quote_value(cell)}.")
    return LEFT_WINS if preference < 1.5 else RIGHT_WINS


def convert_mt_bench(sheet: Sheet) -> ConvertedSheet:
    """Convert MT-Bench's pairwise judgments, each of which has two games.

    The second game shows `model_2` first, but `g2_winner` names the models as the first game does.
    """
    collector = VerdictCollector(sheet, "mt-bench")
    text_fields = [f"g{game}_{name}" for game in (1, 2) for name in ("user_prompt", "judgment")]
    for record_index, record in enumerate(read_records(sheet)):
        with wrap_structure_errors("an MT-Bench judgment", f"{sheet.name}, record {record_index + 1}"):
            judge = parse_nested_cell(record.get("judge"))  # [model, prompt template]
            games = [("g1", "model_1", "model_2"), ("g2", "model_2", "model_1")]
            # A verdict that is derived from two separate scores is written to both games.
            for game, left_field, right_field in games[:1] if record.get("m1_score") is not None else games:
                outcomes = {left_field: LEFT_WINS, right_field: RIGHT_WINS, "tie": TIE, "error": None}
                winner = record.get(f"{game}_winner") or None
                collector.add_game(
                    record_index,
                    items=(record.get(left_field), record.get(right_field)),
                    winner=outcomes.get(str(winner).strip().lower(), winner),
                    judge=judge[0] if isinstance(judge, list) else judge,
                    prompt=record.get("question_id"),
                    lengths=_measure_quoted_answers(record.get(f"{game}_user_prompt")),
                    other_fields=_omit_fields(record, text_fields),
                )
    return collector.build_sheet((*MT_BENCH_COLUMNS, "question_id"))


def convert_arena_hard(sheet: Sheet) -> ConvertedSheet:
    """Convert Arena-Hard's judgments. The baseline is assistant A in the first game, and B in the second."""
    collector = VerdictCollector(sheet, "arena-hard")
    for record_index, record in enumerate(read_records(sheet)):
        with wrap_structure_errors("an Arena-Hard judgment", f"{sheet.name}, record {record_index + 1}"):
            baseline = record.get("baseline") or _UNNAMED_BASELINE
            for game_index, game in enumerate(parse_nested_cell(record["games"])):
                game = game or {}  # None if the request to the judge failed
                user_prompt = game.get("user_prompt") or (game.get("prompt") or [{}])[-1].get("content")
                collector.add_game(
                    record_index,
                    items=(record["model"], baseline) if game_index % 2 else (baseline, record["model"]),
                    winner=_ARENA_HARD_OUTCOMES.get(str(game.get("score")).strip().upper()),
                    judge=record.get("judge"),
                    prompt=record.get("uid", record.get("question_id")),
                    lengths=_measure_quoted_answers(user_prompt),
                    other_fields=_omit_fields(record, ("games",)),
                )
    return collector.build_sheet((*ARENA_HARD_COLUMNS, "baseline", "uid", "question_id"))


def _measure_quoted_answers(user_prompt: Any) -> AnswerLengths:
    """Return the lengths of the answers that a judge's prompt quotes. In a conversation, the last counts."""

    def measure_answer(side: str) -> int | None:
        start = re.search(_ANSWER_START_PATTERN.format(side=side), user_prompt)
        end = start and re.compile(_ANSWER_END_PATTERN.format(side=side)).search(user_prompt, start.end())
        if not start or not end:
            return None
        return len(user_prompt[start.end() : end.start()].rpartition(f"### Assistant {side}:")[2].strip())

    return (measure_answer("A"), measure_answer("B")) if isinstance(user_prompt, str) else (None, None)


def _omit_fields(record: JsonRecord, names: Collection[str]) -> JsonRecord:
    return {name: value for name, value in record.items() if name not in names}
