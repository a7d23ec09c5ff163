"""The participant page's messages, and the validation of a translation."""

import json
import re
from importlib.resources import files

from troth.core.errors import InputError
from troth.core.formatting import quote_value

DEFAULT_CATALOGUE: dict[str, str] = json.loads(
    files(__package__).joinpath("static/catalogue.json").read_text(encoding="utf-8")
)
# These keep the page under 100 KB, although it has most messages twice and a few three times.
MAX_CATALOGUE_BYTES = 24_000  # as JSON in UTF-8
_MAX_MESSAGE_LENGTH = 500  # characters

_PLACEHOLDER_PATTERN = re.compile(r"\{\w+\}")
_LANGUAGE_TAG_PATTERN = re.compile(r"[a-zA-Z]{2,3}(-[a-zA-Z0-9]{1,8})*")


def load_catalogue(translation_json: str | None) -> dict[str, str]:
    """Return the messages of a stored translation, with the default for each key that it lacks."""
    translation: dict[str, str] = json.loads(translation_json or "{}")
    return DEFAULT_CATALOGUE | translation


def serialize_translation(translation: dict[str, str]) -> str:
    """Return `translation` as JSON for storage. Raise InputError if the page could not use it."""
    for key, message in translation.items():
        if key not in DEFAULT_CATALOGUE:
            raise InputError(
                f"The translation has the unknown key {quote_value(key)}. Translate only values."
            )
        if not message.strip():
            raise InputError(f"The translation of {quote_value(key)} is empty.")
        if len(message) > _MAX_MESSAGE_LENGTH:
            raise InputError(
                f"The translation of {quote_value(key)} exceeds {_MAX_MESSAGE_LENGTH} characters."
            )
        expected_placeholders = set(_PLACEHOLDER_PATTERN.findall(DEFAULT_CATALOGUE[key]))
        if set(_PLACEHOLDER_PATTERN.findall(message)) != expected_placeholders:
            names = " and ".join(sorted(expected_placeholders)) or "nothing"
            raise InputError(f"The translation of {quote_value(key)} must have {names} in braces.")
    catalogue = DEFAULT_CATALOGUE | translation
    if not _LANGUAGE_TAG_PATTERN.fullmatch(catalogue["language"]):
        raise InputError("The value of 'language' must be a language code, such as de or pt-BR.")
    if catalogue["direction"] not in ("ltr", "rtl"):
        raise InputError("The value of 'direction' must be ltr or rtl.")
    translation_json = json.dumps(translation, ensure_ascii=False)
    if len(translation_json.encode()) > MAX_CATALOGUE_BYTES:
        raise InputError(f"The translation exceeds the limit of {MAX_CATALOGUE_BYTES:,} bytes.")
    return translation_json
