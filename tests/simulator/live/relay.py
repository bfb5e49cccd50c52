"""A TCP relay whose connections can be broken."""

import asyncio
from contextlib import suppress


class Relay:
    """Stands between the daemon and the broker, so that their connection can be broken."""

    def __init__(self, port):
        self._port, self._writers, self._blackholed = port, set(), set()
        self.open = asyncio.Event()
        """New connections wait for this."""

    async def serve(self, reader, writer):
        with suppress(OSError, asyncio.CancelledError):
            await self.open.wait()
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._port)
            self._writers |= {writer, far_writer}
            await asyncio.gather(self._pump(reader, far_writer), self._pump(far_reader, writer))
        writer.close()

    def blackhole(self, upstream):
        """From now on, lose all that goes to the broker or, unless `upstream`, from it."""
        to_broker = {w for w in self._writers if w.get_extra_info("peername")[1] == self._port}
        self._blackholed = to_broker if upstream else self._writers - to_broker

    def cut(self):
        for writer in self._writers:
            writer.transport.abort()

    async def _pump(self, reader, writer):
        with suppress(OSError):
            while (data := await reader.read(1 << 16)) and not writer.is_closing():
                if writer not in self._blackholed:
                    writer.write(data)
        self._writers.discard(writer)
        writer.close()
