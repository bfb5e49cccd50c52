"""The read-only HTTP side."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Protocol

from aiohttp import web

from headend.controller import limits
from headend.controller.core.link import Link
from headend.controller.daemon import Daemon
from headend.controller.history import DAY, HOUR
from headend.controller.http import metrics
from headend.controller.http.conditions import CONDITIONS
from headend.controller.http.link import detail
from headend.controller.http.listener import EXPOSITION, health_routes, listening
from headend.controller.http.overview import Selection, overview
from headend.controller.http.periods import periods
from headend.controller.mqtt.payloads import encode

_JSON = "application/json"
_PAGE = Path(__file__).with_name("page")
_KINDS = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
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
        pieces = overview(service.daemon, service.reload_ok, _selection(request))
        return await _stream(request, _JSON, pieces)

    def named(request: web.Request) -> Link:
        if link := service.daemon.engine.links.get(request.query.get("name", "")):
            return link
        raise _error(web.HTTPNotFound, "no link has that name; /api/links lists them")

    async def link(request: web.Request) -> web.Response:
        return web.Response(body=encode(detail(service.daemon, named(request))), content_type=_JSON)

    async def history(request: web.Request) -> web.Response:
        seconds = _whole(request, "seconds", HOUR, f"{DAY} gives all that is kept")
        body = encode(periods(service.daemon, named(request), seconds))
        return web.Response(body=body, content_type=_JSON)

    app = web.Application()
    app.add_routes(
        [web.get("/metrics", scrape), *health_routes(lambda: service.daemon.not_ready())]
    )
    app.add_routes(
        [web.get("/api/links", links), web.get("/api/link", link), web.get("/api/history", history)]
    )
    app.add_routes(_file(file) for file in _PAGE.rglob("*") if file.suffix in _KINDS)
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


def _selection(request: web.Request) -> Selection:
    query = request.query
    if (condition := query.get("condition", "")) not in ("", *CONDITIONS):
        raise _error(web.HTTPBadRequest, f"condition must be one of {', '.join(CONDITIONS)}")
    return Selection(
        query.get("search", ""),
        condition,
        _whole(request, "offset", 0, "0 starts from the worst link"),
        _whole(request, "limit", 100, f"{limits.LINKS} gives every link"),
        frozenset(query.get("held", "").split()),
    )


def _whole(request: web.Request, name: str, default: int, hint: str) -> int:
    text = request.query.get(name, str(default))
    if not (text.isdecimal() and len(text) < 10):
        raise _error(web.HTTPBadRequest, f"{name} must be a whole number; {hint}")
    return int(text)


def _file(file: Path) -> web.RouteDef:
    body, kind = file.read_bytes(), _KINDS[file.suffix]

    async def send(_: web.Request) -> web.Response:
        return web.Response(body=body, content_type=kind, charset="utf-8")

    return web.get(f"/{file.relative_to(_PAGE).as_posix()}".removesuffix("index.html"), send)


def _error(kind: type[web.HTTPClientError], message: str) -> web.HTTPClientError:
    return kind(text=encode({"error": message}).decode(), content_type=_JSON)


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
