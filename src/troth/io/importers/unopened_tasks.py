"""Tell the tasks that an annotator never opened from those in which they marked nothing.

Many tools export both as an empty task, so one task cannot show which it is. Annotators work in order,
however, so the unopened tasks are a run at either end of their list. The evidence is in the *common* tasks,
which at least half of the annotators labelled. Suppose that an annotator labelled h of them and left m empty
between their first and last label, and that a run has k more. The two hypotheses have the weights

    opened:    COMPLETION_ODDS * P(k misses in k), for a miss rate ~ Beta(m + 1, h + 3)
    unopened:  1 / (h + m + k + 1), for a stop at any position

The prior miss rate is 1/4.
"""

from collections import Counter
from collections.abc import Hashable, Mapping
from math import exp, lgamma
from typing import TypeVar

UNOPENED_TASK_REASON = "empty task that the annotator probably never opened"  # a key of `dropped`

_COMPLETION_ODDS = 3  # the prior odds that an annotator reached an end of the list
_PRIOR_MISSES = 1
_PRIOR_HITS = 3

_Task = TypeVar("_Task", bound=Hashable)


def find_common_tasks(task_lists: list[Mapping[_Task, bool]]) -> set[_Task]:
    """Return the tasks that at least half of the annotators who list them, and have any label, labelled.

    Each of `task_lists` is one annotator's, and says whether they labelled each task.
    """
    active_lists = [tasks for tasks in task_lists if any(tasks.values())]
    list_counts = Counter(task for tasks in active_lists for task in tasks)
    label_counts = Counter(task for tasks in active_lists for task in tasks if tasks[task])
    return {task for task, count in label_counts.items() if 2 * count >= list_counts[task]}


def find_unopened_tasks(tasks: Mapping[_Task, bool], common_tasks: set[_Task]) -> set[_Task]:
    """Return the unopened ones of `tasks`, which says in working order whether each is labelled."""
    task_ids = list(tasks)
    labelled_indices = [index for index, task in enumerate(task_ids) if tasks[task]]
    start, stop = (labelled_indices[0], labelled_indices[-1] + 1) if labelled_indices else (0, 0)
    outcomes = [tasks[task] for task in task_ids[start:stop] if task in common_tasks]
    hit_count = sum(outcomes)
    return {
        task
        for run in (task_ids[:start], task_ids[stop:])
        if _is_run_unopened(len(common_tasks.intersection(run)), hit_count, len(outcomes) - hit_count)
        for task in run
    }


def _is_run_unopened(run_length: int, hit_count: int, miss_count: int) -> bool:
    """Compare the module's hypotheses, with k = `run_length`, h = `hit_count` and m = `miss_count`."""
    misses = miss_count + _PRIOR_MISSES
    trials = misses + hit_count + _PRIOR_HITS
    log_probability = (
        lgamma(misses + run_length) - lgamma(misses) - lgamma(trials + run_length) + lgamma(trials)
    )
    return _COMPLETION_ODDS * exp(log_probability) < 1 / (hit_count + miss_count + run_length + 1)
