"""Runs the searches of several built-in methods in worker processes, since each holds the GIL throughout."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from typing import NamedTuple

from troth.axioms.definitions import AXIOMS
from troth.axioms.definitions.base import list_distinct_conjuncts
from troth.axioms.operators import build_method_operator
from troth.axioms.search import AxiomVerdict, SearchBudget, search_for_violations
from troth.core.progress import report_progress
from troth.core.runtime import limit_blas_threads, reduce_garbage_collection
from troth.truth.kinds.registry import KINDS


class SearchTask(NamedTuple):
    """The arguments of one search, by name, so that a worker uses its own registries."""

    method_name: str
    kind: str
    axiom_names: Sequence[str]
    budget: SearchBudget


def search_in_processes(
    tasks: Mapping[str, SearchTask], process_count: int
) -> dict[str, dict[str, AxiomVerdict]]:
    """Return the verdicts of each task, under its key. An exception or a signal terminates the workers."""
    earlier_children = set(multiprocessing.active_children())
    # Forking is unsafe once Polars has started its threads.
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(process_count, context, _initialize_worker) as pool:
        try:
            futures = {key: pool.submit(_run_search, task) for key, task in tasks.items()}
            report_progress("Searching", 0, len(tasks))
            for completed_count, future in enumerate(as_completed(futures.values()), 1):
                future.result()
                report_progress("Searching", completed_count, len(tasks))
        except BaseException:
            for worker in set(multiprocessing.active_children()) - earlier_children:
                worker.terminate()
            raise
    return {key: future.result() for key, future in futures.items()}


def _initialize_worker() -> None:
    """Leave Ctrl-C to the parent process, and exit if that process is killed."""
    reduce_garbage_collection()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run_search(task: SearchTask) -> dict[str, AxiomVerdict]:
    operator = build_method_operator(KINDS[task.kind].methods[task.method_name], task.kind)
    axioms = list_distinct_conjuncts(AXIOMS[name] for name in task.axiom_names)
    with limit_blas_threads():
        return search_for_violations(operator, axioms, task.budget)
