"""The loop: drain a batch, decide, commit, publish, acknowledge.

Nothing is published or acknowledged before it is on disk, so a crash at any point repeats work but
never loses an event, mints a token or reuses a `seq`.
"""

import time
from zlib import crc32

import structlog

from headend.controller.clock import Clock
from headend.controller.config.profiles import Profiles
from headend.controller.core.engine import Hub
from headend.controller.core.records import Receipt, new_id
from headend.controller.logs import Complaints
from headend.controller.mqtt import client as mqtt
from headend.controller.mqtt.monitor import Watch
from headend.controller.mqtt.payloads import Update, encode
from headend.controller.mqtt.probe import Prober
from headend.controller.mqtt.survey import survey
from headend.controller.mqtt.translator import Feed
from headend.controller.store.journal import Store

_SAVE_CLOCK = 10.0
"""An idle daemon saves its clock this often, so a crash forfeits at most this much refilling."""
_RETRY_DISK = 2.0
_GOODBYE = 2.0

log = structlog.get_logger()


class Daemon:
    def __init__(self, profiles: Profiles) -> None:
        self.config = profiles.config
        self.store = Store(self.config.state_dir, self.config.topics.shadow)
        saved, self._intact = self.store.load()
        self._saved_seqs = saved.seqs()
        self.hub = Hub(saved, profiles, time.time())
        self.feed = Feed(self.hub, saved.receipts, Complaints())
        self.clock = Clock(saved.header.clock)
        self.prober = Prober(new_id(), time.time())
        self.watch: Watch | None = None
        """Present while connected."""
        self._surveyed = self.stopping = self._resubscribe = False
        self._unacknowledged: list[int] = []
        self._committed_at = 0.0

    def not_ready(self) -> str | None:
        """Why the daemon can't do its work now, if it can't."""
        if self.store.failing:
            return "state cannot be saved"
        return self.watch.trouble() if self.watch else "not connected to the broker"

    def reload(self, profiles: Profiles) -> None:
        self.hub.reload(profiles, self.clock.now(), time.time())
        self._resubscribe = True
        self._interrupt()

    def stop(self) -> None:
        self.stopping = True
        self._interrupt()

    async def serve(self) -> None:
        """One connection's work. Returns once told to stop, or raises `mqtt.Disconnected`."""
        if self.stopping:
            return
        await self._look_around()
        topics, hub = self.config.topics, self.hub
        session_id = f"headend{hub.header.store}{crc32(topics.out.encode()) & 0xFFFF:04x}"
        async with mqtt.connect(
            self.config.broker, session_id, (topics.status, b"offline")
        ) as session:
            log.info("connected", broker=self.config.broker.url, session_resumed=session.resumed)
            self._unacknowledged, self._resubscribe = [], True
            self.clock.run_from(hub.header.clock)
            if not session.resumed:
                hub.lose_track(hub.header.clock)
            # Saved before subscribing, or a crash now would find a session and trust it.
            self._decide_and_commit([], hurried=True)
            self.watch = watch = Watch(session, self.prober, hub, self.clock)
            try:
                while not self.stopping:
                    if self._resubscribe:
                        self._resubscribe = False
                        watch.subscribe()
                    await self._step(session, watch)
                self._committed_at = 0.0
                await self._step(session, watch)
                await session.publish(topics.status, b"offline", retain=True)
                await session.flush(_GOODBYE)
            finally:
                self.watch = None
                self.clock.stop_at(hub.header.clock)

    async def _step(self, session: mqtt.Session, watch: Watch) -> None:
        wait = 0.0 if self.stopping else watch.patience()
        if not (self.prober.draining or self.store.failing):
            wait = min(wait, self.hub.next_wake - self.clock.now())
        batch = await session.receive(wait)
        self._unacknowledged += [message.id for message in batch if message.id]
        news, live = watch.sift(batch)

        receipts = self.feed.apply(news, self.clock.now(), time.time(), live)
        self._decide_and_commit(receipts, self.prober.draining or self.store.failing)

        updates, answers, self.feed.answers = self.hub.take_updates(), self.feed.answers, []
        topics = self.config.topics
        for update in watch.with_reminders(updates):
            await session.publish(topics.channels(update.link), encode(update), retain=True)
        for topic, payload in answers:
            await session.publish(topic, payload)
        await watch.tick()

        # While the disk fails, events stay the broker's to keep.
        if not self.store.failing:
            session.acknowledge(self._unacknowledged)
            self._unacknowledged.clear()
        session.send()
        for update in updates:
            _log_update(update)

    def _decide_and_commit(self, receipts: list[Receipt], hurried: bool) -> None:
        hub, store, now = self.hub, self.store, self.clock.now()
        hub.decide(now, time.time(), hurried)
        since = time.monotonic() - self._committed_at
        due = (
            since > _RETRY_DISK if store.failing else receipts or hub.unsaved or since > _SAVE_CLOCK
        )
        if due:
            was_failing, self._committed_at = store.failing, time.monotonic()
            if not store.commit(hub, receipts, self.feed.receipts) and not was_failing:
                hub.recover(now, time.time())

    async def _look_around(self) -> None:
        """Knock; and the first time, hold the state against what users were last told.

        This connection has no session and no will, so it disturbs no daemon that is running.
        """
        async with mqtt.connect(self.config.broker) as session:
            if self._surveyed:
                await session.publish(self.config.topics.probe, encode(self.prober.knock()))
                await session.flush()
                return
            found, hub = await survey(session, self.config, self.prober.knock()), self.hub
        now, ts = self.clock.now(), time.time()
        stale = self._intact and found.contradicts(hub.header, self._saved_seqs)
        if stale or not self._intact or (found.used and not self.store.has_rows):
            log.warning("state is lost or out of date; starting a new epoch at k_max")
            hub.recover(now, ts)
        if stale:
            hub.forget_users()
        if self.store.was_shadowed:
            hub.lose_track(now)
        for name in found.published.keys() - self._saved_seqs:
            if link := hub.touch(name, now, ts):
                link.recover(now, ts)
        self._surveyed = True

    def _interrupt(self) -> None:
        if self.watch:
            self.watch.session.interrupt()


def _log_update(update: Update) -> None:
    log.info(
        "update",
        link=update.link,
        seq=update.seq,
        channels=update.channels,
        users=update.users,
        reason=update.reason,
    )
