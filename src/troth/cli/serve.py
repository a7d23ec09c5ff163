"""The `troth serve` command."""

import os
import pathlib
import secrets
from contextlib import suppress

from click import FloatRange, IntRange, Path, command, option

import troth
from troth.cli import options
from troth.core.formatting import format_count

_NAMER_TIMEOUT_SECONDS = 20  # per request; a refit is stored only after its requests


@command("serve")
@option(
    "--db",
    "database_url",
    metavar="URL",
    envvar="TROTH_DB",
    default="sqlite:///troth.db",
    help="Or postgresql://USER@HOST/NAME.",
)
@option("--host", default="127.0.0.1", help="The address to listen on.")
@option("--port", type=IntRange(0, 65535), default=8000, help="0 picks a free one.")
@option(
    "--public-url",
    metavar="URL",
    envvar="TROTH_PUBLIC_URL",
    help="The address at which participants reach the server, for links and QR codes.",
)
@option("--votes", metavar="FILE", help="Start a new forum from these votes, and fit them.")
@option("--scale", metavar="LOW,HIGH", help="The lowest and the highest vote. Default: -1,1, or only likes.")
@option(
    "--refit-share",
    type=FloatRange(min=0),
    default=0.05,
    help="Refit when this share of the votes has changed.",
)
@option("--auto-refit/--no-auto-refit", default=True, help="Without it, only POST /refit refits.")
@option(
    "--groups",
    type=Path(exists=True, dir_okay=False, resolve_path=True, path_type=pathlib.Path),
    help="A table of voter and group, read at each refit. They are the camps.",
)
@option(
    "--verified/--no-verified", default=None, help="Every account is a real person, so nobody is discounted."
)
@options.namer_url_option
@options.namer_model_option
@option("--threads", type=IntRange(min=1), help="Threads for a refit. Default: all cores but one.")
def run_serve(
    database_url: str,
    host: str,
    port: int,
    public_url: str | None,
    votes: str | None,
    scale: str | None,
    refit_share: float,
    auto_refit: bool,
    threads: int | None,
    groups: pathlib.Path | None,
    verified: bool | None,
    namer_url: str | None,
    namer_model: str | None,
) -> None:
    """Hold public consultations, or take forums' votes over HTTP and serve their feeds.

    Requests need the token in TROTH_TOKEN. If that is not set, one is made and shown. TROTH_READ_TOKEN sets
    a second token that may only read. --votes, --scale, --groups and --verified apply to the forum named
    default, which keeps them in the database.
    """
    from troth.bridging.model_namer import build_model_namer
    from troth.bridging.vote_scale import parse_vote_scale
    from troth.cli.terminal import print_note

    try:
        from troth.service.auth import Tokens
        from troth.service.commands.forums import upsert_forum
        from troth.service.consultation.links import validate_public_url
        from troth.service.initial_import import import_initial_votes
        from troth.service.registry import ForumRegistry
        from troth.service.server import create_server_socket, run_server
        from troth.service.settings import DEFAULT_FORUM, ServiceSettings
    except ModuleNotFoundError as error:
        raise troth.InputError(
            f"troth serve requires the module {error.name}. Install troth with the extra troth[serve]."
        ) from error

    vote_scale = parse_vote_scale(scale) if scale else None
    forum_flags = {
        "scale": vote_scale and (vote_scale.down, vote_scale.up),
        "groups": groups,
        "verified": verified,
    }
    configured_token = os.environ.get("TROTH_TOKEN", "").strip()
    token = configured_token or secrets.token_urlsafe(24)
    tokens = Tokens(token, os.environ.get("TROTH_READ_TOKEN", "").strip())
    settings = ServiceSettings(
        database_url=database_url,
        refit_share=refit_share if auto_refit else None,
        thread_count=threads or max(1, (os.cpu_count() or 1) - 1),
        public_url=public_url and validate_public_url(public_url),
        namer=build_model_namer(namer_url, namer_model, _NAMER_TIMEOUT_SECONDS),
    )
    server_socket = create_server_socket(host or "127.0.0.1", port)
    registry = ForumRegistry(settings)
    forum_fields = {name: value for name, value in forum_flags.items() if value is not None}
    upsert_forum(registry.database, DEFAULT_FORUM, forum_fields)

    def finish_startup() -> None:
        """Import and fit the initial votes, and then print the URL and any generated token."""
        if votes is not None:
            imported_count = import_initial_votes(registry.database, votes)
            if imported_count is None:
                print_note("--votes was ignored, because the default forum has already been written to.")
            else:
                print_note(f"Stored {format_count(imported_count, 'vote')}.")
                registry.submit_refit(DEFAULT_FORUM).result()
        address, bound_port = server_socket.getsockname()[:2]
        url_host = f"[{address}]" if ":" in address else address
        url = f"http://{url_host}:{bound_port}"
        if not configured_token:
            print(f"Token: {token}")
            print_note("This token expires when the server stops. Set TROTH_TOKEN for a persistent one.")
        print(f"Serving on {url}", flush=True)
        print_note(f"To hold a consultation, open {public_url or url} and sign in with the token.")
        print_note(
            f"To try the API, open {url}/docs or {url}/report, with any name and the token as the password."
        )

    with suppress(KeyboardInterrupt):
        run_server(registry, server_socket, tokens, finish_startup)
