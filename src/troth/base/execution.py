"""Setup that every public function shares: argument validation, the executor and input tracking."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import wraps
from numbers import Integral
from typing import Any, ParamSpec, TypeVar, cast

from troth.base.result import Result
from troth.core.errors import InputError
from troth.core.executor import Executor, ThreadExecutor
from troth.core.runtime import limit_blas_threads
from troth.core.schema import Schema
from troth.io import ReadOptions
from troth.io.manifest import track_managed_inputs

P = ParamSpec("P")
R = TypeVar("R", bound=Result)
T = TypeVar("T")

MAX_THREADS = 1024


def get_choice(noun: str, name: str, choices: Mapping[str, T]) -> T:
    """Return `choices[name]`, ignoring case and treating `_` as `-`. `noun` names the choice in errors."""
    key = str(name).strip().lower().replace("_", "-")
    if key not in choices:
        raise InputError(f"There is no {noun} {name!r}. Choose from: {', '.join(choices)}.")
    return choices[key]


def normalize_choice(noun: str, name: str, names: Iterable[str]) -> str:
    """Return the canonical spelling of `name` among `names`."""
    return get_choice(noun, name, {choice: choice for choice in names})


def validate_count(name: str, value: int | None, max_value: int) -> None:
    """Raise InputError unless the parameter `name` is None or an integer from 1 to `max_value`."""
    if value is not None and not (isinstance(value, Integral) and 1 <= value <= max_value):
        raise InputError(f"{name} must be a whole number from 1 to {max_value:,}, not {value!r}.")


@contextmanager
def open_executor(threads: int | None = None, cluster: Any = None) -> Iterator[Executor]:
    """Yield a job's executor. Exiting closes a cluster's connection, and invalidates its shards."""
    validate_count("threads", threads, MAX_THREADS)
    with limit_blas_threads():
        if cluster is None:
            yield ThreadExecutor(threads) if threads else ThreadExecutor()
        else:
            from troth.core.dask_executor import connect_to_cluster

            with connect_to_cluster(cluster) as executor:
                yield executor


def build_read_options(reading: Mapping[str, Any], *schemas: Schema) -> ReadOptions:
    return ReadOptions.from_keywords(reading, *schemas)


def record_input_files(job: Callable[P, R]) -> Callable[P, R]:
    """Decorate a job so that its summary lists inputs that troth wrote, which `save` must preserve."""

    @wraps(job)
    def run_job(*args: P.args, **keywords: P.kwargs) -> R:
        with track_managed_inputs() as input_paths:
            result = job(*args, **keywords)
        if input_paths:
            cast(dict[str, Any], result.summary)["own_files_read"] = input_paths
        return result

    return run_job
