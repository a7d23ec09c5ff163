"""Progress reporting. Library code never prints: it reports here, and the command line sets a listener."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

ProgressListener = Callable[[str, int, int | None], None]

_listener: ContextVar[ProgressListener | None] = ContextVar("listener", default=None)


def report_progress(stage: str, done: int = 0, total: int | None = None) -> None:
    """Tell the current listener, if any, that `done` of `total` steps of `stage` are complete."""
    if listener := _listener.get():
        listener(stage, done, total)


@contextmanager
def use_progress_listener(listener: ProgressListener | None) -> Iterator[None]:
    """Send progress to `listener` within the block. None suppresses the progress of a nested job."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
