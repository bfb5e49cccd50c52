"""The read-only HTTP side."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Protocol

from aiohttp import web

from controller import metrics
from controller.daemon import Daemon
from policies.errors import InputError

_EXPOSITION = "text/plain; version=0.0.4; charset=utf-8"


class Served(Protocol):
    """Read at each request, since a reload can replace the daemon."""

    daemon: Daemon
    reload_ok: bool


@asynccontextmanager
async def serving(service: Served, host: str, port: int) -> AsyncIterator[str]:
    """Yields the address that it listens on."""

    async def scrape(request: web.Request) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": _EXPOSITION})
        with suppress(ConnectionError):
            await response.prepare(request)
            for piece in metrics.render(service.daemon, service.reload_ok):
                await response.write(piece)
                await asyncio.sleep(0)
        return response

    async def health(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readiness(_: web.Request) -> web.Response:
        trouble = service.daemon.not_ready()
        return web.Response(text=f"{trouble or 'ok'}\n", status=503 if trouble else 200)

    app = web.Application()
    app.add_routes(
        [web.get("/metrics", scrape), web.get("/healthz", health), web.get("/readyz", readiness)]
    )
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise InputError(
                f"Cannot listen on {host}:{port} ({error.strerror}). Stop what is using it, or "
                "set `http` to another address."
            ) from error
        host, port = runner.addresses[0][:2]
        yield f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    finally:
        await runner.cleanup()
