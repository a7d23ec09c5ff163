"""Builds a consultation's name, the link that participants follow, and its QR code."""

import re
import secrets
import unicodedata
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import quote, urlsplit

import segno
from starlette.requests import Request

from troth.core.errors import InputError, mark_option

_PUBLIC_URL_PATTERN = re.compile(r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/[\w.~%/-]*)?")
_MAX_SLUG_LENGTH = 30
QR_CODE_SCALE = 12  # pixels for each module


def generate_forum_name(title: str) -> str:
    """Return the first ASCII words of `title`, with a random suffix that makes the link hard to guess."""
    ascii_title = unicodedata.normalize("NFKD", title.casefold()).encode("ascii", "ignore").decode()
    words = re.findall("[a-z0-9]+", ascii_title.replace("'", ""))
    slug = ("-".join(words) + "-")[: _MAX_SLUG_LENGTH + 1].rpartition("-")[0]
    return f"{slug}-{secrets.token_hex(3)}".lstrip("-")


def validate_public_url(url: str) -> str:
    """Return `url`, or raise InputError unless it has a scheme, a host and at most a port and a path."""
    if not _PUBLIC_URL_PATTERN.fullmatch(url):
        raise InputError(f"{mark_option('public_url')} must be an address such as https://say.example.org.")
    return url


def build_participant_link(request: Request, public_url: str | None, forum_name: str) -> str:
    """Without `public_url`, use the request's Host header and the scheme that a trusted proxy reports."""
    return f"{(public_url or str(request.base_url)).rstrip('/')}/participate/{quote(forum_name, safe='')}"


def is_local_link(link: str) -> bool:
    """Return whether `link` addresses the computer that opens it."""
    host = urlsplit(link).hostname or ""
    with suppress(ValueError):
        address = ip_address(host)
        return address.is_loopback or address.is_unspecified
    return host.rpartition(".")[2] == "localhost"


def create_qr_code(link: str) -> segno.QRCode:
    return segno.make_qr(link, error="m")
