"""Looks up the components of a result's report by title."""

from troth.reporting.components import DataTable


def get_findings(result, truth=None):
    """Return the report's findings, keyed by title."""
    return {finding.title: finding for finding in result._compose_report(truth).findings}


def find_finding(result, substring, truth=None):
    """Return the only finding whose title contains `substring`."""
    [finding] = [finding for title, finding in get_findings(result, truth).items() if substring in title]
    return finding


def get_section(result, title):
    return next(section for section in result._compose_report().sections if section.title == title)


def get_data_table(result, title):
    """Return the only `DataTable` with this title."""
    blocks = result._compose_report().blocks
    [table] = [block for block in blocks if isinstance(block, DataTable) and block.title == title]
    return table
