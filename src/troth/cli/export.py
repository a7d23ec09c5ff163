"""The `troth export` command."""

from pathlib import Path

from click import Choice, command, option

from troth.cli import options
from troth.cli.loading import load_resolution


@command("export")
@options.result_directory_argument
@option(
    "--format",
    type=Choice(["coco", "yolo", "brat", "conll"], case_sensitive=False),
    required=True,
    help="coco or yolo for boxes, and brat or conll for spans.",
)
@option(
    "--out",
    "output_path",
    metavar="PATH",
    type=options.parse_path,
    required=True,
    help="A file for coco and conll, and a directory for yolo and brat.",
)
@option("--documents", metavar="FILE", help="A table of object with text, or with width and height.")
@option("--drop-overlaps", is_flag=True, help="Of spans that overlap, keep only the most probable.")
def run_export(
    result_directory: Path, format: str, output_path: Path, documents: str | None, drop_overlaps: bool
) -> None:
    """Write merged boxes or spans in a format that a trainer reads."""
    from troth.cli.terminal import print_note

    result = load_resolution(result_directory, "export")
    result.export(output_path, format, documents=documents, drop_overlaps=drop_overlaps)
    print_note(f"Wrote {output_path}")
