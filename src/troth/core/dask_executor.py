"""The executor for a Dask cluster. A handle is a future, and shards stay on the workers that built them."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, TypeVar

import troth
from troth.core.errors import ClusterError, InputError
from troth.core.executor import SERIAL_EXECUTOR, Call, ThreadExecutor

T = TypeVar("T")

CONNECT_TIMEOUT_SECONDS = 5
WORKER_TIMEOUT_SECONDS = 60  # an autoscaling cluster needs time to start its first worker

_CONNECTION_LOST_MESSAGE = "The connection to the Dask scheduler was lost, or it cancelled the work."


@dataclass(frozen=True)
class DaskExecutor:
    """Implements `Executor` on a `distributed.Client`."""

    client: Any

    @property
    def worker_count(self) -> int:
        return max(sum(self.client.nthreads().values()), 1)

    @property
    def local_executor(self) -> ThreadExecutor:
        return SERIAL_EXECUTOR  # a worker's other threads belong to Dask

    def put_value(self, value: Any) -> Any:
        # Submitted as a task, not scattered, so that the scheduler can replay it if a worker dies.
        return self.client.submit(_ConstantTask(value), pure=False)

    def submit_calls(self, function: Callable[..., Any], calls: Sequence[Call]) -> list[Any]:
        return list(self.client.map(function, *map(list, zip(*calls, strict=True)), pure=False))

    def fetch_results(self, function: Callable[..., T], calls: Sequence[Call]) -> Iterator[T]:
        pending = deque(self.submit_calls(function, calls))
        while pending:
            try:
                result = pending[0].result(timeout=WORKER_TIMEOUT_SECONDS / 10)
            except TimeoutError:  # the task is slow, or no worker is left and Dask would wait indefinitely
                if pending[0].status == "error":
                    raise
                self.wait_for_worker()
            else:
                pending.popleft()
                yield result

    def wait_for_worker(self) -> None:
        """Raise ClusterError unless the scheduler has a worker within WORKER_TIMEOUT_SECONDS."""
        try:
            self.client.wait_for_workers(1, timeout=WORKER_TIMEOUT_SECONDS)
        except TimeoutError:
            raise ClusterError(
                f"The Dask scheduler had no workers for {WORKER_TIMEOUT_SECONDS} seconds."
            ) from None

    def check_troth_versions(self) -> None:
        """Raise ClusterError unless the scheduler and every worker have this version of troth.

        Without troth, Dask cannot deserialize a task, and reports a dead worker or hangs.
        """
        version_attribute = "troth:__version__"  # resolved by the standard library, which every node has
        worker_versions = self.client.run(resolve_name, version_attribute, on_error="return")
        versions = {f"worker at {address}": version for address, version in worker_versions.items()}
        try:
            versions["scheduler"] = self.client.run_on_scheduler(resolve_name, version_attribute)
        except ImportError as error:
            versions["scheduler"] = error
        advice = f"Install troth {troth.__version__} on every machine of the cluster."
        for node, version in versions.items():
            if isinstance(version, ImportError):
                raise ClusterError(f"The Dask {node} cannot import troth ({version}). {advice}")
            if isinstance(version, str) and version != troth.__version__:
                raise ClusterError(f"The Dask {node} has troth {version}. {advice}")


@dataclass(frozen=True, repr=False, eq=False)
class _ConstantTask:
    """Wraps a value so that Dask does not search it for task keys or rebuild its tuples."""

    value: Any

    def __call__(self) -> Any:
        return self.value


@contextmanager
def connect_to_cluster(cluster: Any) -> Iterator[DaskExecutor]:
    """Yield an executor, and convert Dask's failures to ClusterError.

    `cluster` is a scheduler's address, a Dask cluster, or a client. A client is left open.
    """
    try:
        import dask.config
        import distributed
    except ImportError:
        raise ClusterError("A cluster needs Dask. Install troth with its extra, troth[dask].") from None
    owns_client = not isinstance(cluster, distributed.Client)
    client = cluster
    if owns_client:
        if not (hasattr(cluster, "scheduler_address") or (isinstance(cluster, str) and cluster.strip())):
            raise InputError(
                f"cluster must be an address such as tcp://host:8786 or a Dask client, not {cluster!r}."
            )
        try:
            client = distributed.Client(cluster, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise ClusterError(f"Cannot reach a Dask scheduler at {cluster}: {error}") from None
    try:
        executor = DaskExecutor(client)
        executor.wait_for_worker()
        executor.check_troth_versions()
        # Large tables are embedded in tasks deliberately: see `put_value`.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            yield executor
    except (distributed.KilledWorker, ImportError) as error:
        executor.check_troth_versions()  # a worker may have joined since the first check
        if isinstance(error, ImportError):
            raise
        raise ClusterError("Dask workers died repeatedly on one task. They may need more memory.") from error
    except (distributed.CancelledError, distributed.comm.CommClosedError) as error:
        raise ClusterError(_CONNECTION_LOST_MESSAGE) from error
    except Exception as error:
        if client.status == "running":
            raise
        raise ClusterError(_CONNECTION_LOST_MESSAGE) from error
    finally:
        if owns_client:
            client.close()
