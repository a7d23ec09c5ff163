"""Runs like `python -m troth`, but a refit blocks mid-fit if the file named by $STALL_FILE exists.

The spawned refit worker imports the server's main module as `__mp_main__`, which applies the patch.
"""

import os
import time
from itertools import count
from pathlib import Path

from troth.cli import main
from troth.core.executor import Shards

_original_sum = Shards.sum
_call_counter = count()


def _sum_or_stall(*args):
    """Call `Shards.sum`. On the sixth call after the stall file appears, write to the file and block."""
    stall_file = Path(os.environ["STALL_FILE"])
    if stall_file.exists() and next(_call_counter) == 5:
        stall_file.write_text("stalled")
        time.sleep(600)
    return _original_sum(*args)


if __name__ == "__main__":
    main()
elif __name__ == "__mp_main__":
    Shards.sum = _sum_or_stall
