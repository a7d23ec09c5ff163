"""Format the settings that the readers inferred, for the terminal and the report."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from troth.core.formatting import quote_value

# The summary keys that hold inferred settings, in display order.
_INFERRED_KEYS = (
    "encoding",
    "sheet",
    "table",
    "rows_above_header",
    "decimal",
    "date_order",
    "not_read_as_times",
    "files_ignored",
    "ignored_columns",
    "extra_header_rows",
    "missing_markers",
    "objects_split_by",
    "merged_cells",
)
_MAX_LISTED_NAMES = 20
# Every export in these formats contains unused files, so those are not reported.
_FORMATS_WITH_AUXILIARY_FILES = ("polis", "community-notes")


def describe_inferred_settings(summary: Mapping[str, Any]) -> dict[str, str]:
    """Return the text of each non-empty inferred setting by its label, such as `rows above header`.

    File names are shown without their directories.
    """
    settings = {key: summary.get(key) for key in _INFERRED_KEYS}
    has_auxiliary_files = summary.get("format") in _FORMATS_WITH_AUXILIARY_FILES
    ignored_paths = () if has_auxiliary_files else summary.get("files_ignored", ())
    settings["files_ignored"] = [PurePath(path).name for path in ignored_paths]
    return {key.replace("_", " "): _format_setting(value) for key, value in settings.items() if value}


def _format_setting(value: object) -> str:
    if not isinstance(value, list):
        return str(value)
    names = ", ".join(map(quote_value, value[:_MAX_LISTED_NAMES]))
    return names + (" and more" if len(value) > _MAX_LISTED_NAMES else "")
