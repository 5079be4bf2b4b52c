"""The queue. Requests use the model one at a time, in the order in which they came."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from .errors import ApiError, as_api_error

RETRY_SECONDS = 5


@dataclass(frozen=True)
class Reply:
    """Each step does a little of the model's work, and gives the next part of the response's body, often empty."""

    steps: Iterator[str]
    is_stream: bool = False


def _stopping() -> ApiError:
    return ApiError(503, "the server is shutting down")


class Job:
    """What a request has produced so far. It is kept here until it is sent, so the model never waits for a client."""

    def __init__(self) -> None:
        self.is_stream = False
        self.accepted = asyncio.Event()
        self.error: ApiError | None = None
        self.parts: asyncio.Queue[str | None] = asyncio.Queue()  # None ends them.

    def end(self, error: ApiError | None) -> None:
        self.error = error
        self.accepted.set()
        self.parts.put_nowait(None)

    async def wait_until_accepted(self) -> None:
        await self.accepted.wait()
        if self.error and not self.is_stream:
            raise self.error

    async def read(self) -> AsyncIterator[str]:
        while (part := await self.parts.get()) is not None:
            yield part
        if self.error:
            raise self.error


class JobQueue:
    def __init__(self, max_waiting: int) -> None:
        self.steps = 0  # Made since the start.
        self._max_waiting = max_waiting
        self._tasks: set[asyncio.Task[None]] = set()
        self._turn = asyncio.Lock()  # It is fair.
        self._is_closed = False
        # With one thread each, requests keep their order, and the last step of a cancelled job ends before the first
        # step of the next one begins.
        self._preparer = ThreadPoolExecutor(1, "prepare")
        self._runner = ThreadPoolExecutor(1, "run")

    def __len__(self) -> int:
        return len(self._tasks)

    def submit(self, prepare: Callable[[], Reply], client_leaves: Callable[[], Awaitable[object]]) -> Job:
        """`prepare` checks and tokenises the request. It runs while earlier jobs still have the model."""
        if self._is_closed:
            raise _stopping()
        if len(self._tasks) > self._max_waiting:
            raise ApiError(429, f"the queue is full: the server's --max-queue lets {self._max_waiting} requests wait",
                           code="queue_full", headers={"Retry-After": str(RETRY_SECONDS)})
        job = Job()
        work = asyncio.create_task(self._work(job, prepare))
        watch = asyncio.ensure_future(client_leaves())
        watch.add_done_callback(lambda _: work.cancel())
        work.add_done_callback(lambda _: watch.cancel())
        work.add_done_callback(lambda _: self._end(job, work))
        self._tasks.add(work)
        return job

    def close(self) -> None:
        """Ends every job with an error, and takes no more."""
        self._is_closed = True
        for task in self._tasks:
            task.cancel()

    async def _work(self, job: Job, prepare: Callable[[], Reply]) -> None:
        loop = asyncio.get_running_loop()
        reply = await loop.run_in_executor(self._preparer, prepare)
        job.is_stream = reply.is_stream
        job.accepted.set()
        async with self._turn:
            while (part := await loop.run_in_executor(self._runner, next, reply.steps, None)) is not None:
                self.steps += 1
                if part:
                    job.parts.put_nowait(part)

    def _end(self, job: Job, work: asyncio.Task[None]) -> None:
        self._tasks.remove(work)
        # If the client left, no one reads this error.
        error = _stopping() if work.cancelled() else work.exception()
        job.end(as_api_error(error) if error else None)
