"""Renders pages. Each has its style and script inline, so it takes one request and no other host."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from starlette.responses import HTMLResponse, Response

from troth.core.formatting import format_count

_environment = Environment(
    loader=PackageLoader(str(__package__)),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_environment.filters["count"] = format_count
_environment.filters["number"] = "{:,}".format
_environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}


def render_page(role: str, template_name: str, status_code: int = 200, /, **context: Any) -> HTMLResponse:
    """Render a template with the style and script of `role`, which is "participant" or "organiser"."""
    style, script, policy = _load_assets(role)
    html = _environment.get_template(f"{role}/{template_name}.html").render(
        context, style=style, script=script
    )
    return HTMLResponse(html, status_code, {"Content-Security-Policy": policy})


def build_attachment_response(content: bytes, file_name: str, media_type: str) -> Response:
    headers = {"Content-Disposition": f"attachment; filename*=utf-8''{quote(file_name)}"}
    return Response(content, headers=headers, media_type=media_type)


@cache
def _load_assets(role: str) -> tuple[Markup, Markup, str]:
    """Return the style, the script, and a Content Security Policy that allows only those two."""
    directory = files(__package__) / "static"
    style, script = (
        "".join((directory / f"{name}.{extension}").read_text(encoding="utf-8") for name in ("common", role))
        for extension in ("css", "js")
    )
    style_hash, script_hash = (
        base64.b64encode(hashlib.sha256(source.encode()).digest()).decode() for source in (style, script)
    )
    policy = (
        f"default-src 'none'; style-src 'sha256-{style_hash}'; script-src 'sha256-{script_hash}'; "
        "connect-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    )
    return Markup(style), Markup(script), policy
