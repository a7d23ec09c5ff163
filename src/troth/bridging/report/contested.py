"""The sections on anchors: how to resolve a contested ranking with them, and which a ranking used."""

import shlex
from typing import TYPE_CHECKING

import polars as pl

from troth.bridging.report.items import filter_items_by_id, get_item_text
from troth.io.writer import sanitize_for_spreadsheet
from troth.reporting.components import DataTable, EntryList, ListEntry, Section, Snippet
from troth.reporting.formatting import truncate_text
from troth.reporting.tables import has_values

if TYPE_CHECKING:
    from troth.bridging.result import Ranking

_ANCHORS_FILE_NAME = "anchors.csv"


def build_contested_section(ranking: "Ranking") -> Section:
    """Return the steps for supplying anchors, or an empty section if the method asks for none.

    The items are sorted by id and have no scores, which would bias whoever labels them.
    """
    title = "What to do"
    requested = ranking.extras.get("to_label", pl.DataFrame())
    if requested.is_empty():
        return Section(title, "", [])
    items = filter_items_by_id(ranking.items, requested["item"]).sort("item")
    entries = [
        ListEntry(
            "",
            truncate_text(get_item_text(item), 500),
            f"item {truncate_text(item['item'])}" if item.get("text") else "",
        )
        for item in items.to_dicts()
    ]
    text = (
        f"Have someone you trust judge these items. In {_ANCHORS_FILE_NAME}, write good or bad after each "
        "comma, and delete the line of any that is neither. Save it in the directory from which you ran "
        "troth, and rank again there."
    )
    if ranking.summary.get("anchors_used"):
        text += " Keep the lines of your earlier anchors in the file too."
    template = sanitize_for_spreadsheet(items.select("item", sign=None)).write_csv()
    steps = [
        Snippet(f"Fill in {_ANCHORS_FILE_NAME}", template, _ANCHORS_FILE_NAME),
        *_build_command_snippets(ranking.summary.get("rerun_arguments")),
    ]
    return Section(title, text, [EntryList(entries), *steps] if has_values(items, "text") else steps)


def build_used_anchors_section(ranking: "Ranking") -> Section:
    """Return the table of the anchors that `ranking` used, or an empty section if it used none."""
    title = "Anchors"
    anchors = ranking.extras.get("anchors_used", pl.DataFrame())
    if anchors.is_empty():
        return Section(title, "", [])
    verdict = pl.col("sign").replace_strict({1: "good", -1: "bad"})
    table = ranking.items.join(anchors, "item", maintain_order="left").select("^(item|text)$", judged=verdict)
    text = "The ranking was given these judgements, and did not derive them from the votes."
    return Section(title, text, [DataTable("Judged items", table)])


def _build_command_snippets(rerun_arguments: list[str] | None) -> list[Snippet]:
    """Return the command that ranks again with anchors or, without `rerun_arguments`, the option to add."""
    anchor_arguments = ["--anchors", _ANCHORS_FILE_NAME]
    if rerun_arguments:
        arguments = ["troth", "rank", *rerun_arguments, *anchor_arguments, "--out", "settled"]
        return [Snippet("Then run", shlex.join(arguments))]
    return [
        Snippet("Then repeat your call of troth.rank, with this argument", f'anchors="{_ANCHORS_FILE_NAME}"'),
        Snippet("Or repeat your troth rank command, with this option", shlex.join(anchor_arguments)),
    ]
