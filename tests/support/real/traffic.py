"""Sends requests to Services from a node's network, with no retries, and counts those that fail."""

import asyncio
import threading
from collections import Counter

from kube_rebalancer.model.kube import kinds
from tests.support.real.hosts import in_network

_SECONDS_APART = 0.04
_TIMEOUT_SECONDS = 3
_LONGEST_SECONDS = 3600
_REQUEST = b"GET / HTTP/1.1\r\nHost: test\r\n\r\n"


class Traffic:
    """Use it as a context. Counts go by the Service's name and "new" or "kept", the kind of connection."""

    def __init__(self, cluster, *names):
        self.sent, self.failed = Counter(), Counter()
        self._host = next(iter(cluster.sandbox.nodes.values()))
        self._addresses = {
            e: cluster.api.get(kinds.SERVICE.path("default", e))["spec"]["clusterIP"] for e in names
        }
        self._stop = threading.Event()
        cluster.wait(self._all_answer, "the Services to answer")

    def __enter__(self):
        # Or a port that is used again could meet the entry of an earlier round.
        self._host.shell("conntrack --delete --proto tcp --orig-port-dst 80 || true")
        self._thread = threading.Thread(target=self._run, args=(self._send_all,))
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()

    def failures(self, connection):
        return {name: count for (name, kind), count in self.failed.items() if kind == connection and count}

    def _run(self, main):
        with in_network(self._host.network):
            return asyncio.run(main())

    def _all_answer(self):
        async def main():
            return all(await asyncio.gather(*(self._once(each) for each in self._addresses.values())))

        return self._run(main)

    async def _send_all(self):
        async with asyncio.timeout(_LONGEST_SECONDS), asyncio.TaskGroup() as group:
            for name, address in self._addresses.items():
                group.create_task(self._keep_asking(name, address))
            while not self._stop.is_set():
                for name, address in self._addresses.items():
                    group.create_task(self._ask_anew(name, address))
                await asyncio.sleep(_SECONDS_APART)

    async def _ask_anew(self, name, address):
        self._count(name, "new", answered=await self._once(address))

    async def _once(self, address):
        answered, connection = await _ask(address, None)
        if connection:
            connection[1].close()
        return answered

    async def _keep_asking(self, name, address):
        connection = None
        while not self._stop.is_set():
            pause = asyncio.create_task(asyncio.sleep(_SECONDS_APART))
            answered, connection = await _ask(address, connection)
            self._count(name, "kept", answered=answered)
            await pause
        if connection:
            connection[1].close()

    def _count(self, name, kind, *, answered):
        self.sent[name, kind] += 1
        self.failed[name, kind] += not answered


async def _ask(address, connection):
    """Whether it was answered, and the connection if that can be used again."""
    # Like any pool, it drops a connection that the server has closed while it was idle.
    if connection and (connection[0].at_eof() or connection[1].is_closing()):
        connection[1].close()
        connection = None
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            reader, writer = connection = connection or await asyncio.open_connection(address, 80)
            writer.write(_REQUEST)
            answer = await reader.read(2048)
    except OSError:
        answer = b""
    if connection and (not answer or b"Connection: close" in answer):
        connection[1].close()
        connection = None
    return answer.startswith(b"HTTP/1.1 200"), connection
