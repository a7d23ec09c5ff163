"""Group commit: concurrent requests to one forum share a transaction, and so one flush to disk."""

import asyncio
from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Generic, TypeVar

from fastapi.concurrency import run_in_threadpool

_Command = TypeVar("_Command")
_Result = TypeVar("_Result")


class CommandBatcher(Generic[_Command, _Result]):
    """Runs one batch of each forum at a time. Commands that arrive meanwhile form the next batch."""

    def __init__(
        self,
        run_batch: Callable[[str, list[_Command]], Sequence[_Result | Exception]],
        max_batch_size: int,
        get_size: Callable[[_Command], int] = lambda _: 1,
    ) -> None:
        """`run_batch(forum_name, commands)` runs in a thread, and returns a result or an error for each.

        The sizes of a batch's commands sum to at most `max_batch_size`, unless it has only one.
        """
        self._run_batch = run_batch
        self._max_batch_size = max_batch_size
        self._get_size = get_size
        self._queues: dict[str, list[tuple[_Command, asyncio.Future[_Result]]]] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}  # the event loop holds only weak references

    async def submit_command(self, forum_name: str, command: _Command) -> _Result:
        """Return the command's result, or raise its error, once its batch has finished."""
        future: asyncio.Future[_Result] = asyncio.get_running_loop().create_future()
        self._queues.setdefault(forum_name, []).append((command, future))
        if forum_name not in self._tasks:
            self._tasks[forum_name] = asyncio.create_task(self._drain_queue(forum_name))
        return await future

    async def _drain_queue(self, forum_name: str) -> None:
        queue = self._queues[forum_name]
        while queue:
            total_sizes = accumulate(self._get_size(command) for command, _ in queue)
            batch = queue[: max(bisect_right(list(total_sizes), self._max_batch_size), 1)]
            del queue[: len(batch)]
            commands = [command for command, _ in batch]
            try:
                results = await run_in_threadpool(self._run_batch, forum_name, commands)
            except Exception as error:
                results = [error] * len(batch)
            for (_, future), result in zip(batch, results, strict=True):
                if future.cancelled():
                    continue
                if isinstance(result, Exception):
                    future.set_exception(result)
                else:
                    future.set_result(result)
        del self._queues[forum_name], self._tasks[forum_name]
