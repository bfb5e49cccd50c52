"""The process around the daemon: signals, reloads, reconnection, HTTP and the trial broker."""

import asyncio
import gc
import signal
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import structlog

from headend.controller import logs
from headend.controller.config.profiles import Profiles
from headend.controller.daemon import Daemon
from headend.controller.http import server as web
from headend.controller.mqtt import client as mqtt
from headend.errors import InputError

log = structlog.get_logger()


def run(path: Path) -> None:
    """Serve until SIGTERM or SIGINT."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # an early reload must not end the process
    profiles = Profiles.load(path)
    logs.configure()
    # The daemon makes few cycles, and looking for them among many links would hold up events.
    gc.freeze()
    gc.set_threshold(50_000)
    asyncio.run(Service(profiles).run())


class Service:
    def __init__(self, profiles: Profiles) -> None:
        self.profiles, self.daemon = profiles, Daemon(profiles)
        self.reload_ok = True
        self._stopping = False
        self._reload = asyncio.Event()
        self._working: asyncio.Task[None] | None = None

    async def run(self) -> None:
        loop, config = asyncio.get_running_loop(), self.profiles.config
        loop.add_signal_handler(signal.SIGTERM, self._stop)
        loop.add_signal_handler(signal.SIGINT, self._stop)
        loop.add_signal_handler(signal.SIGHUP, self._reload.set)
        async with AsyncExitStack() as stack:
            stack.callback(lambda: self.daemon.store.close())
            if config.broker.embedded:
                from headend.controller.mqtt.embedded import embedded_broker

                await stack.enter_async_context(embedded_broker(config.broker.port))
            address = await stack.enter_async_context(web.serving(self, *config.http))
            log.info("started", http=address, prefix=config.topics.out)
            stack.callback(asyncio.create_task(self._reloading()).cancel)
            while not self._stopping:
                if self.daemon.config.topics != self.profiles.config.topics:
                    self.daemon.store.close()
                    self.daemon = Daemon(self.profiles)
                self._working = asyncio.create_task(mqtt.persist(config.broker, self.daemon.serve))
                with suppress(asyncio.CancelledError):
                    await self._working
        log.info("stopped")

    async def _reloading(self) -> None:
        while await self._reload.wait():
            self._reload.clear()
            try:
                profiles = await asyncio.to_thread(Profiles.load, self.profiles.config.path)
                _check_reloadable(self.profiles, profiles)
            except InputError as error:
                self.reload_ok = False
                log.error("reload failed; the old configuration stays", error=str(error))
                continue
            if profiles.config.topics == self.daemon.config.topics:
                self.daemon.reload(profiles)
            else:  # shadow mode was turned on or off: leave users at k_max, and change state
                self.daemon.hub.lose_track(self.daemon.clock.now())
                self._end_daemon()
            self.profiles, self.reload_ok = profiles, True
            log.info("reloaded")

    def _stop(self) -> None:
        self._stopping = True
        self._end_daemon()

    def _end_daemon(self) -> None:
        self.daemon.stop()
        if self._working and not self.daemon.watch:  # nobody to say goodbye to
            self._working.cancel()


def _check_reloadable(running: Profiles, read: Profiles) -> None:
    old, new = running.config, read.config
    changed = [
        key for key in ("broker", "http", "state_dir") if getattr(old, key) != getattr(new, key)
    ]
    changed += ["prefix"] * (old.topics.prefix != new.topics.prefix)
    if changed:
        raise InputError(f"{new.path}: {' and '.join(changed)} changed. That needs a restart.")
