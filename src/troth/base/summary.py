"""The keys that all summaries share. Each job adds its own, and users see a plain dict."""

from troth.core.read_summary import ReadSummary


class Summary(ReadSummary):
    job: str


class FitSummary(Summary):
    method: str
    rounds: int
    converged: bool
