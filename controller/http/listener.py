"""The listening socket and the health checks, for the daemon and the gateways alike."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web

from headend.errors import InputError

EXPOSITION = "text/plain; version=0.0.4; charset=utf-8"


def health_routes(not_ready: Callable[[], str | None]) -> list[web.RouteDef]:
    async def health(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readiness(_: web.Request) -> web.Response:
        trouble = not_ready()
        return web.Response(text=f"{trouble or 'ok'}\n", status=503 if trouble else 200)

    return [web.get("/healthz", health), web.get("/readyz", readiness)]


@asynccontextmanager
async def listening(app: web.Application, host: str, port: int) -> AsyncIterator[str]:
    """Yields the address that it listens on."""
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    starting = asyncio.create_task(web.TCPSite(runner, host, port).start())
    try:
        try:
            await asyncio.shield(starting)  # cancelled part-way, it would leave the port open
        except OSError as error:
            raise InputError(
                f"Cannot listen on {host}:{port} ({error.strerror}). Stop what is using it, or "
                "set `http` to another address."
            ) from error
        host, port = runner.addresses[0][:2]
        yield f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    finally:
        await asyncio.wait([starting])
        await runner.cleanup()
