"""Opens the port, and serves on it until a signal comes."""

import asyncio
import contextlib
import logging
import signal
import socket
from collections.abc import Iterator
from dataclasses import dataclass

import uvicorn

from ..errors import Error
from .app import create_app
from .guard import Guard, is_loopback
from .jobs import JobQueue
from .service import Service

# At shutdown, how long a client has to read what is left for it.
GRACE_SECONDS = 1

log = logging.getLogger("ork")


@dataclass(frozen=True)
class Listener:
    socket: socket.socket
    guard: Guard

    @property
    def url(self) -> str:
        address, port = self.socket.getsockname()[:2]
        return f"http://[{address}]:{port}/v1" if ":" in address else f"http://{address}:{port}/v1"


def listen(host: str, port: int, api_key: str | None, max_body: int) -> Listener:
    """Clients that connect before `serve` wait for it."""
    try:
        opened = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:  # A name that cannot be encoded gives the second.
        raise Error(f"cannot listen on port {port} of '{host}': {error}") from None
    # Connections inherit this. Without it, a small response can wait 40 ms for the client to acknowledge its headers.
    opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    address = opened.getsockname()[0]
    if api_key is None and not is_loopback(address):
        log.warning("anyone who can reach %s can use the model, since there is no --api-key", address)
    return Listener(opened, Guard(host, address, api_key, max_body))


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, queue: JobQueue, greeting: str) -> None:
        super().__init__(config)
        self._queue = queue
        self._greeting = greeting
        self.exit_status = 0

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """A second signal must not hurry the exit: on rocket, ending a process during a job corrupts Linux."""
        numbers = [signal.SIGINT, signal.SIGTERM]
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            numbers.append(signal.SIGHUP)
        for number in numbers:
            signal.signal(number, self._stop)
        yield
        # The model's last run may still be under way. Python waits for it at exit, and then closes the device.
        for number in numbers:
            signal.signal(number, signal.SIG_IGN)

    def _stop(self, number: int, _: object) -> None:
        self.exit_status = 128 + number
        self.should_exit = True

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        log.info("%s", self._greeting)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """uvicorn would wait for every answer to end, and for every client to read it."""
        self._queue.close()
        asyncio.get_running_loop().call_later(GRACE_SECONDS, self._hang_up)
        await super().shutdown(sockets)

    def _hang_up(self) -> None:
        for connection in list(self.server_state.connections):
            connection.transport.abort()


def serve(service: Service, listener: Listener, max_queue: int) -> int:
    """Returns the command's status once a signal has stopped it."""
    queue = JobQueue(max_queue)
    config = uvicorn.Config(create_app(service, listener.guard, queue), log_level="warning", lifespan="off", ws="none")
    device = "the simulator" if service.device == "simulator" else f"the NPU ({service.device})"
    server = _Server(config, queue, f"serving {service.name} on {device} at {listener.url}")
    server.run([listener.socket])
    return server.exit_status
