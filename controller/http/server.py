"""The read-only HTTP side."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Protocol

from aiohttp import web

from headend.controller import limits
from headend.controller.daemon import Daemon
from headend.controller.http import metrics, status
from headend.controller.http.listener import EXPOSITION, health_routes, listening

_JSON = "application/json"
_PAGE = Path(__file__).with_name("page")
_FILES = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
    "/chart.js": ("chart.js", "text/javascript"),
    "/icon.svg": ("icon.svg", "image/svg+xml"),
}
# Links' names come from the network, so the browser is told never to turn text into markup.
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Served(Protocol):
    """Read at each request, since a reload can replace the daemon."""

    daemon: Daemon
    reload_ok: bool


@asynccontextmanager
async def serving(service: Served, host: str, port: int) -> AsyncIterator[str]:
    """Yields the address that it listens on."""

    async def scrape(request: web.Request) -> web.StreamResponse:
        return await _stream(request, EXPOSITION, metrics.render(service.daemon, service.reload_ok))

    async def links(request: web.Request) -> web.StreamResponse:
        limit = request.query.get("limit", "100")
        if not (limit.isdecimal() and len(limit) < 10):
            return _error(400, f"limit must be a whole number; {limits.LINKS} gives every link")
        search = request.query.get("search", "")
        pieces = status.overview(service.daemon, service.reload_ok, search, int(limit))
        return await _stream(request, _JSON, pieces)

    async def link(request: web.Request) -> web.Response:
        if body := status.detail(service.daemon, request.query.get("name", "")):
            return web.Response(body=body, content_type=_JSON)
        return _error(404, "no link has that name; /api/links lists them")

    app = web.Application()
    app.add_routes(
        [web.get("/metrics", scrape), *health_routes(lambda: service.daemon.not_ready())]
    )
    app.add_routes([web.get("/api/links", links), web.get("/api/link", link)])
    app.add_routes(_file(path, *file) for path, file in _FILES.items())
    app.on_response_prepare.append(_add_headers)
    async with listening(app, host, port) as address:
        yield address


async def _stream(request: web.Request, kind: str, pieces: Iterator[bytes]) -> web.StreamResponse:
    """Events get their turn between the pieces."""
    response = web.StreamResponse(headers={"Content-Type": kind})
    with suppress(ConnectionError):
        await response.prepare(request)
        for piece in pieces:
            if piece:
                await response.write(piece)
            await asyncio.sleep(0)
    return response


def _file(path: str, name: str, kind: str) -> web.RouteDef:
    body = (_PAGE / name).read_bytes()

    async def send(_: web.Request) -> web.Response:
        return web.Response(body=body, content_type=kind, charset="utf-8")

    return web.get(path, send)


def _error(code: int, message: str) -> web.Response:
    return web.json_response({"error": message}, status=code)


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
