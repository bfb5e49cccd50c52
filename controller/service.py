"""What surrounds the daemon: reloads, HTTP, the trial broker, and signals for the command."""

import asyncio
import gc
import signal
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import structlog

from headend.controller import logs
from headend.controller.config.profiles import Profiles
from headend.controller.config.settings import ConfigSource
from headend.controller.daemon import SHUTDOWN_TIMEOUT, Daemon
from headend.controller.http.server import serving
from headend.errors import InputError

log = structlog.get_logger()


async def serve(config: ConfigSource, reload: asyncio.Event | None = None) -> None:
    """Run the daemon until cancelled. It installs no signal handlers, and logs through structlog.

    Setting `reload` makes it read `config` and its policy files again.
    """
    await Service(config, await asyncio.to_thread(Profiles.load, config), reload).run()


def run(path: Path) -> None:
    """Be the daemon's process: SIGHUP reloads, and SIGTERM or SIGINT stops it."""

    async def main() -> None:
        loop, reload = asyncio.get_running_loop(), asyncio.Event()
        service = asyncio.create_task(Service(path, profiles, reload).run())
        loop.add_signal_handler(signal.SIGHUP, reload.set)
        for number in signal.SIGTERM, signal.SIGINT:
            loop.add_signal_handler(number, lambda: service.cancelling() or service.cancel())
        with suppress(asyncio.CancelledError):
            await service
        log.info("stopped")

    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # an early reload must not end the process
    profiles = Profiles.load(path)
    logs.configure()
    # The daemon makes few cycles, and looking for them among many links would hold up events.
    gc.freeze()
    gc.set_threshold(50_000)
    asyncio.run(main())


class Service:
    daemon: Daemon

    def __init__(
        self, source: ConfigSource, profiles: Profiles, reload: asyncio.Event | None
    ) -> None:
        self._source, self._profiles, self._reload = source, profiles, reload or asyncio.Event()
        self.reload_ok = True

    async def run(self) -> None:
        config = self._profiles.config
        broker = config.broker
        async with AsyncExitStack() as stack:
            self.daemon = Daemon(self._profiles)
            stack.callback(lambda: self.daemon.store.close())
            if broker.embedded:
                from headend.controller.mqtt.embedded import embedded_broker

                await stack.enter_async_context(embedded_broker(broker.port))
            address = await stack.enter_async_context(serving(self, *config.http))
            log.info("started", http=address, prefix=config.topics.out)
            while True:
                async with _running(self.daemon) as running:
                    await self._reload_until_mode_changes(running)
                    self.daemon.stop(release=True)
                # Live and shadow mode have separate state.
                self._change_mode()

    async def _reload_until_mode_changes(self, running: "asyncio.Task[None]") -> None:
        while True:
            asked = asyncio.create_task(self._reload.wait())
            try:
                await asyncio.wait([asked, running], return_when=asyncio.FIRST_COMPLETED)
            finally:
                asked.cancel()
            if running.done():
                running.result()  # which raises what ended it
            self._reload.clear()
            try:
                profiles = await asyncio.to_thread(Profiles.load, self._source)
                _check_reloadable(self._profiles, profiles)
            except Exception as error:
                self._refuse_reload(error)
                continue
            self._profiles = profiles
            if profiles.config.topics != self.daemon.profiles.config.topics:
                return
            self.daemon.reload(profiles)
            self._confirm_reload()

    def _change_mode(self) -> None:
        old = self.daemon
        old.store.close()
        try:
            self.daemon = Daemon(self._profiles)
            self._confirm_reload()
        except Exception as error:
            self._refuse_reload(error)
            self._profiles, self.daemon = old.profiles, Daemon(old.profiles)

    def _confirm_reload(self) -> None:
        self.reload_ok = True
        log.info("reloaded")

    def _refuse_reload(self, error: Exception) -> None:
        self.reload_ok, unexpected = False, not isinstance(error, InputError)
        message = "reload failed; the old configuration stays"
        log.error(message, error=str(error), exc_info=error if unexpected else None)


@asynccontextmanager
async def _running(daemon: Daemon) -> AsyncIterator["asyncio.Task[None]"]:
    """However the block ends, a connected daemon gets a moment to save and publish `offline`."""
    task = asyncio.create_task(daemon.run())
    try:
        yield task
    finally:
        daemon.stop()
        try:
            if daemon.connection:
                await asyncio.wait([task], timeout=2 * SHUTDOWN_TIMEOUT)
        finally:
            task.cancel()
            await asyncio.wait([task])


def _check_reloadable(running: Profiles, read: Profiles) -> None:
    old, new = running.config, read.config
    changed = [
        key for key in ("broker", "http", "state_dir") if getattr(old, key) != getattr(new, key)
    ]
    if old.topics.prefix != new.topics.prefix:
        changed.append("prefix")
    if changed:
        raise InputError(f"{new.path}: {' and '.join(changed)} changed. That needs a restart.")
