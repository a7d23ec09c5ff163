"""The report's version of `summary["message"]`, which is built from the same values."""

from typing import TYPE_CHECKING

from troth.bridging.methods.bridge.config import DiagnosticsConfig
from troth.bridging.methods.bridge.diagnostics import MessageSentence, build_message_sentences, format_message
from troth.bridging.methods.bridge.parameters import ItemScoringParams
from troth.bridging.migrations import parse_format_1_message
from troth.reporting.formatting import truncate_text

if TYPE_CHECKING:
    from troth.bridging.result import Ranking

_MAX_MESSAGE_CHARACTERS = 1000


def format_method_message(ranking: "Ranking") -> str:
    """Return the sentences of the method's message that no warning or other finding covers, or ""."""
    message = ranking.summary.get("message")  # only `bridge` has one
    if not message:
        return ""
    sentences = _build_bridge_sentences(ranking)
    # The format's version cannot identify a message from format 1, which may have been saved again since.
    if format_message(sentences) != message:
        sentences = parse_format_1_message(message)
    report_text = " ".join(sentence.report_text for sentence in sentences if sentence.report_text)
    return truncate_text(report_text, _MAX_MESSAGE_CHARACTERS)


def _build_bridge_sentences(ranking: "Ranking") -> list[MessageSentence]:
    """Build the message's sentences from the model, the tables and the counts that `ranking` stores."""
    ungrouped_count = None
    if "groups" in ranking.summary:
        ungrouped_count = int((ranking.voters["camp"].is_null() & (ranking.voters["votes"] > 0)).sum())
    return build_message_sentences(
        ItemScoringParams.from_arrays(ranking.model.shared),
        adversary_count=ranking.summary["opposed_voters"],
        target_count=len(ranking.extras["brigades"]),
        items_to_label=ranking.extras["to_label"]["item"],
        ungrouped_count=ungrouped_count,
        config=DiagnosticsConfig(),
    )
