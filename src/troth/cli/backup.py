"""The `troth backup` command."""

from pathlib import Path

from click import argument, command


@command("backup")
@argument("database", metavar="DB")
@argument("backup_path", metavar="FILE", type=Path)
def run_backup(database: str, backup_path: Path) -> None:
    """Copy the SQLite database of a running server.

    DB is its path or URL. FILE is a complete database, and may replace only an earlier backup.
    """
    from troth.cli.terminal import print_note
    from troth.service.backup import write_backup

    write_backup(database, backup_path.expanduser())
    print_note(f"Wrote {backup_path}.")
