"""The loop: receive a batch, step the engine, commit, publish, acknowledge.

Nothing is published or acknowledged before it is on disk, so a crash at any point repeats work but
never loses an event, mints a token or reuses a `seq`.
"""

import time
from dataclasses import dataclass
from zlib import crc32

import structlog

from headend.controller.clock import Clock
from headend.controller.config.profiles import Profiles
from headend.controller.core.engine import Engine
from headend.controller.core.inputs import (
    BacklogStarts,
    ConfigurationChanged,
    Input,
    LinkEvents,
    MessagesLost,
    Outage,
    SavingFails,
    SavingWorks,
    StateLost,
)
from headend.controller.core.outputs import KnownRates, Output, RateCleared, Update
from headend.controller.core.records import new_id
from headend.controller.history import History
from headend.controller.logs import ThrottledLog
from headend.controller.mqtt import client
from headend.controller.mqtt.broker_traits import BrokerTraits, identify
from headend.controller.mqtt.payloads import Message, encode, read
from headend.controller.mqtt.probe import PROBE_INTERVAL, PROBE_TIMEOUT, LossDetector, Probe
from headend.controller.mqtt.publisher import Publisher
from headend.controller.mqtt.receiver import ACK_DELAY, DRAINING, Receiver
from headend.controller.mqtt.retained import Retained, read_retained
from headend.controller.mqtt.retained_rates import read_rates
from headend.controller.mqtt.translator import Translator
from headend.controller.store.format import Commit
from headend.controller.store.journal import Store, idle_store_id
from headend.controller.topics import Topics

SHUTDOWN_TIMEOUT = 2.0
_SAVE_CLOCK = 10.0
"""An idle daemon saves its clock this often, so a crash forfeits at most this much refilling."""
_RETRY_DISK = 2.0
_STALL = 3 * PROBE_INTERVAL

log = structlog.get_logger()


@dataclass
class Connection:
    session: client.Session
    receiver: Receiver
    publisher: Publisher
    opened_at: float


class Daemon:
    def __init__(self, profiles: Profiles) -> None:
        self.profiles, self._topics = profiles, profiles.config.topics
        self.store = Store(profiles.config.state_dir, self._topics.shadow)
        try:
            saved, self._intact = self.store.load()
        except BaseException:
            self.store.close()
            raise
        self._loaded: tuple[float, dict[str, int]] | None = saved.metadata.clock, saved.seqs()
        """The state's clock and `seq`s, until they have been compared with the broker's."""
        self.engine = Engine(profiles, saved)
        self.history, self.rejection_log = History(self.engine, _STALL), ThrottledLog()
        self.started_at = time.time()
        self.last_event_at: float | None = None
        self.losses: tuple[int, float, str] | None = None
        """How often messages may have been lost, with the latest time and cause."""
        self.translator = Translator(profiles, self.rejection_log)
        self.translator.applied = self.store.applied
        self.clock = Clock(saved.metadata.clock)
        self._saved_cursor = read(self.store.cursor, Probe)
        self.detector = LossDetector(
            new_id(), time.time(), saved.metadata.store, self._saved_cursor
        )
        self.detector.saved_clock, self.detector.applied = saved.metadata.clock, self.store.applied
        self.connection: Connection | None = None
        self._reconnector, self._traits = client.Reconnector(profiles.config.broker), BrokerTraits()
        self._inputs: list[Input] = []
        """For the next step."""
        self._stopping = False
        self._reported: str | None = None
        self._wake_at = self._committed_at = self._stepped_at = self._report_at = 0.0

    def not_ready(self) -> str | None:
        """Why the daemon can't do its work now, if it can't."""
        if self.store.failing:
            return "state cannot be saved"
        if trouble := self._traits.trouble([self._topics.prefix, *self.profiles.named]):
            return trouble
        if not self.connection:
            return self._reconnector.trouble
        return self.connection.receiver.trouble() or self.connection.publisher.trouble()

    def reload(self, profiles: Profiles) -> None:
        self.profiles = self.translator.profiles = profiles
        self._inputs.append(ConfigurationChanged(profiles))
        if self.connection:
            self.connection.receiver.reconfigure(profiles)
            self.connection.publisher.check_rates = profiles.any_per_user
            self.connection.session.interrupt()

    def stop(self, release: bool = False) -> None:
        """Make `run` return, if it is connected. With `release`, links are left at k_max."""
        self._stopping = True
        if release:
            self._inputs.append(MessagesLost())
        if self.connection:
            self.connection.session.interrupt()

    async def run(self) -> None:
        await self._reconnector.run(self._serve)

    async def _serve(self) -> None:
        """One connection's work. Returns once told to stop, or raises `client.Disconnected`."""
        known_rates = await self._prepare()
        broker, metadata = self.profiles.config.broker, self.engine.metadata
        session_id = _session_id(metadata.store, self._topics)
        will = client.Will(self._topics.status, b"offline")
        async with client.connect(broker, session_id, will, persistent=True) as session:
            log.info("connected", broker=broker.url, session_resumed=session.resumed)
            receiver = Receiver(
                session, self.detector, self.profiles, self._traits, self._note_loss
            )
            publisher = Publisher(session, self._topics, self.engine, self._traits, known_rates)
            publisher.check_rates, known_rates = self.profiles.any_per_user, {}
            self.clock.run_from(metadata.clock)
            self._stepped_at, self._committed_at = time.monotonic(), 0.0
            self.connection = connection = Connection(
                session, receiver, publisher, self._stepped_at
            )
            try:
                await self._begin(connection)
                while not self._stopping:
                    await self._step(connection, await session.receive(self._idle_time(connection)))
                self._committed_at = 0.0
                await self._step(connection, [])
                await receiver.acknowledge(0.0, last=True)
                await publisher.publish_offline(SHUTDOWN_TIMEOUT)
            finally:
                self.connection = None
                self.clock.stop_at(metadata.clock)
                self.history.interrupt("not connected to the broker")

    async def _begin(self, connection: Connection) -> None:
        session, receiver = connection.session, connection.receiver
        if self.store.has_rows and not session.resumed:
            self._note_loss("the broker did not keep the daemon's session")
        # Saved before subscribing, or a crash now would find a session and trust it.
        self._inputs += [Outage(), BacklogStarts()]
        if not session.resumed:
            self._inputs.append(MessagesLost())
        output = self._step_engine(connection, [])
        await connection.publisher.publish(output)
        _log_updates(output.updates)
        self._inputs += await receiver.subscribe_if_due()
        messages, repeats = await receiver.receive_resent(
            self.store.receipts if session.resumed else ()
        )
        self.translator.connected(repeats)
        await self._step(connection, messages)

    async def _step(self, connection: Connection, batch: list[Message]) -> None:
        receiver, publisher, detector = connection.receiver, connection.publisher, self.detector
        if time.monotonic() - self._stepped_at > _STALL:
            self.clock.run_from(self.engine.metadata.clock)
            self._inputs += receiver.resume_after_stall()
            self.history.interrupt("the daemon was suspended, or starved of CPU")
        self._stepped_at = time.monotonic()
        output = self._step_engine(connection, receiver.annotate(publisher.take_echoes(batch)))
        await publisher.publish(output)
        self._inputs += await receiver.subscribe_if_due()
        await receiver.acknowledge(self._ack_delay)
        now = time.monotonic()
        await publisher.tick(detector.hears_itself(now) and not detector.draining)
        connection.session.send()
        _log_updates(output.updates)
        if now >= self._report_at and now - connection.opened_at > PROBE_TIMEOUT:
            self._report_readiness(now)

    def _step_engine(self, connection: Connection, items: list[Message | Input]) -> Output:
        """Returns only what is safe to publish."""
        engine, translator, store = self.engine, self.translator, self.store
        inputs, self._inputs = self._inputs + translator.translate(items), []
        events, ts = engine.events, time.time()
        output = engine.step(inputs, self.clock.now(), ts)
        self.history.advance(ts, hears_feed=not self.detector.draining)
        if engine.events > events:
            self.last_event_at = ts
        output.answers, self.detector.applied = translator.conclude(output), translator.applied
        if translator.split_topic:
            self._traits.note_unusable(translator.split_topic)
            translator.split_topic = None
        was_failing, idle = store.failing, time.monotonic() - self._committed_at
        changed = (
            bool(output.records) or translator.applied > store.applied or self.detector.must_save
        )
        due = (idle > _RETRY_DISK) if was_failing else (changed or idle > _SAVE_CLOCK)
        if due:
            self._commit(output)
        if store.failing and not was_failing:
            safe = engine.step([SavingFails()], self.clock.now(), time.time())
            cleared = [rate for rate in output.rates if isinstance(rate, RateCleared)]
            output.updates, output.rates = safe.updates, [*cleared, *safe.rates]
            connection.receiver.read_presence_again()
        elif was_failing and not store.failing:
            self._inputs.append(SavingWorks())
        engine.fill_in_rates(output.answers)
        self._wake_at = output.wake_at
        return output

    def _note_loss(self, cause: str) -> None:
        count = self.losses[0] if self.losses else 0
        self.losses = count + 1, time.time(), cause

    def _commit(self, output: Output) -> None:
        cursor, metadata = self.detector.cursor, self.engine.metadata
        moved = b"" if cursor is self._saved_cursor else encode(cursor)
        commit = Commit(
            metadata,
            output.records,
            self.translator.take_receipts(),
            moved,
            self.translator.applied,
        )
        if self.store.commit(commit, self.engine.whole_records):
            self.detector.saved_clock = metadata.clock
        self.detector.must_save = False
        self._saved_cursor, self._committed_at = cursor, time.monotonic()

    @property
    def _ack_delay(self) -> float:
        """While the disk fails, events stay the broker's to keep, unless that holds up others."""
        return _RETRY_DISK if self.store.failing else ACK_DELAY

    def _idle_time(self, connection: Connection) -> float:
        if self._inputs or self.history.sweeping:
            return 0.0
        due = min(connection.receiver.due(self._ack_delay), connection.publisher.due)
        return min(due - time.monotonic(), self._wake_at - self.clock.now())

    def _report_readiness(self, now: float) -> None:
        self._report_at, trouble = now + PROBE_INTERVAL, self.not_ready()
        if trouble in (DRAINING, self._reported):
            return
        if trouble:
            log.error("not ready", cause=trouble)
        else:
            log.info("ready again")
        self._reported = trouble

    async def _prepare(self) -> KnownRates:
        """Send the pre-connect probe, read the retained rates, and at first check the state."""
        config = self.profiles.config
        self._traits = await identify(config)
        had_rates = any(link.state.per_user for link in self.engine.links.values())
        async with client.connect(config.broker) as session:
            rates = await read_rates(session, self._topics, had_rates or self.profiles.any_per_user)
            if self._loaded is None:
                await session.publish(self._topics.probe, encode(self.detector.preconnect_probe()))
                await session.flush()
                return rates
            retained = await read_retained(session, config, self.detector.preconnect_probe())
        # The other mode's session would go on queueing the whole feed.
        other = Topics(self._topics.prefix, not self._topics.shadow)
        if store := idle_store_id(config.state_dir, other.shadow):
            async with client.connect(config.broker, _session_id(store, other)):
                pass
        self._inputs += self._reconcile(retained, *self._loaded)
        self._loaded = None
        return rates

    def _reconcile(self, retained: Retained, clock: float, seqs: dict[str, int]) -> list[Input]:
        inputs: list[Input] = []
        stale = self.store.has_rows and retained.contradicts(self.engine.metadata, clock, seqs)
        if stale or not self._intact or (retained.used and not self.store.has_rows):
            log.warning("state is lost or out of date; starting a new epoch at k_max")
            inputs.append(StateLost(forget_users=stale and self._intact))
        if self.store.lock.was_shadowed:
            inputs.append(MessagesLost())
        unknown = (name for name in retained.published.keys() - seqs if self.profiles.get(name))
        return inputs + [LinkEvents(name, ()) for name in unknown]


def _session_id(store: str, topics: Topics) -> str:
    return f"headend{store}{crc32(topics.out.encode()) & 0xFFFF:04x}"


def _log_updates(updates: list[Update]) -> None:
    for update in updates:
        log.info(
            "update",
            link=update.link,
            seq=update.seq,
            channels=update.channels,
            users=update.users,
            reason=update.reason,
        )
