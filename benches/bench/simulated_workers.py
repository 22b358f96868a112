"""Workers that announce themselves, accept tasks and ask for splits, but run nothing.

They speak `proto/cluster.proto` and datafusion-distributed's `worker.proto`. All listen on one
port and differ in the path of their address, so the coordinator still has a connection to each.
"""

import asyncio
import base64
import hashlib
import json
import re
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Any, Self

import grpc

from bench.process import HOST, free_ports
from bench.protobuf import message

# As real workers do.
ANNOUNCE_SECONDS = 0.2
_SPLITS_PER_REQUEST = 32

_THREADS = 8
_COORDINATOR = "/tributary.v1.Coordinator/"
# Of a cluster with no shared secret.
_TOKEN = base64.b64encode(hashlib.sha256().digest()).decode().rstrip("=")
_ADDRESS = re.compile(rb"/worker-(\d+)/")
_CLIENT_OPTIONS = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
_SERVER_OPTIONS = [
    ("grpc.http2.max_ping_strikes", 0),
    ("grpc.max_metadata_size", 1 << 20),
    ("grpc.server.max_pending_requests", 1 << 20),
    ("grpc.server.max_pending_requests_hard_limit", 1 << 20),
    ("grpc.server_max_unrequested_time_in_server", 600),
]


@dataclass
class Task:
    worker: int
    query_id: str
    stage: int
    index: int
    plan_bytes: int
    splits: int = 0


class Workers:
    """Run for the length of an `async with` block. They take one query at a time."""

    def __init__(self, count: int, coordinator: str, version: str) -> None:
        self.count = count
        self.announce_seconds: float = ANNOUNCE_SECONDS
        self.announcements = 0
        self._version = version
        self._headers = (("x-tributary-token", _TOKEN), ("x-tributary-version", version))
        (self._port,) = free_ports(1)
        # A worker has one connection for announcements, and one for queries.
        self._control, self._queries = (
            [grpc.aio.insecure_channel(coordinator, _CLIENT_OPTIONS) for _ in range(count)]
            for _ in range(2)
        )
        self._server = grpc.aio.server(options=_SERVER_OPTIONS)
        self._announcers: list[asyncio.Task[None]] = []
        self._tasks: list[list[Task]] = [[] for _ in range(count)]
        self._ended = asyncio.Event()

    async def __aenter__(self) -> Self:
        services = {
            "worker.WorkerService": {
                "CoordinatorChannel": grpc.stream_stream_rpc_method_handler(self._accept_task),
                "ExecuteTask": grpc.unary_stream_rpc_method_handler(self._send_no_pages),
            },
            "tributary.v1.Worker": {"EndQuery": grpc.unary_unary_rpc_method_handler(_no_report)},
        }
        self._server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(*service) for service in services.items()]
        )
        self._server.add_insecure_port(f"{HOST}:{self._port}")
        await self._server.start()
        self._announcers = [asyncio.create_task(self._announce(it)) for it in range(self.count)]
        return self

    async def __aexit__(self, *_: object) -> None:
        for announcer in self._announcers:
            announcer.cancel()
        await asyncio.gather(*(channel.close() for channel in self._control + self._queries))
        await self._server.stop(None)

    def check(self) -> None:
        """Raises the error of an announcement that has failed."""
        for announcer in self._announcers:
            if announcer.done():
                announcer.result()

    @property
    def tasks(self) -> list[Task]:
        return [task for own in self._tasks for task in own]

    def end_tasks(self) -> None:
        """Each ends without a row."""
        self._ended.set()

    def forget_tasks(self) -> None:
        self._ended.clear()
        self._tasks = [[] for _ in range(self.count)]

    async def pull_splits(self, receive: Callable[[Task, bytes], int]) -> None:
        """Has each task ask for the first scan's splits, until it gets none.

        `receive` is given each `SplitReply`, and returns how many splits it holds.
        """
        tasks = self.tasks

        async def pull(task: Task) -> None:
            ask = self._queries[task.worker].unary_unary(_COORDINATOR + "NextSplit")
            scan, run, filters = 0, 0, None
            request = message(
                task.query_id, scan, run, task.index, len(tasks), filters, _SPLITS_PER_REQUEST
            )
            while reply := await ask(request, metadata=self._headers):
                task.splits += receive(task, reply)

        await asyncio.gather(*map(pull, tasks))

    async def _announce(self, worker: int) -> None:
        announce = self._control[worker].unary_unary(_COORDINATOR + "Announce")
        name = f"worker-{worker}"
        address = f"http://{HOST}:{self._port}/{name}/"
        identity = (name, address, address, self._version, "production", _THREADS)
        load = message(0, 0, 1 << 34)
        await asyncio.sleep(self.announce_seconds * worker / self.count)
        while True:
            report = None
            if own := self._tasks[worker]:
                # Protobuf merges the parts of a message that is given in several.
                report = b"".join(
                    message(it.query_id, name, 0, 0, message(it.stage, it.index, *[it.splits] * 2))
                    for it in own
                )
            await announce(message(*identity, False, load, report, name), metadata=self._headers)
            self.announcements += 1
            await asyncio.sleep(self.announce_seconds)

    async def _accept_task(self, messages: AsyncIterator[bytes], context: Any) -> None:
        ticket = dict(context.invocation_metadata())["x-tributary-task"]
        ticket = json.loads(base64.b64decode(ticket))
        plan = await anext(aiter(messages))
        await context.send_initial_metadata(())
        # The plan may name other workers. Its own address follows it.
        worker = int(_ADDRESS.findall(plan[-100:])[-1])
        query_id = ticket["session"]["query_id"]
        task = Task(worker, query_id, ticket["stage"], ticket["index"], len(plan))
        self._tasks[worker].append(task)
        await self._ended.wait()

    async def _send_no_pages(self, _request: bytes, _context: Any) -> None:
        await self._ended.wait()


async def _no_report(_request: bytes, _context: Any) -> bytes:
    return b""
