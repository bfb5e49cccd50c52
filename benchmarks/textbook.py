"""The baselines that the daemon is measured against, each run as a process of its own.

python -m benchmarks.textbook (daemon | echo) PORT
"""

import asyncio
import json
import socket
import sys
from collections import defaultdict

import aiomqtt
import structlog
from prometheus_client import Counter, Gauge


async def daemon(client):
    """What one would write from the libraries' tutorials. It keeps nothing on disk."""
    structlog.configure([structlog.processors.TimeStamper(), structlog.processors.JSONRenderer()])
    log, present, count = structlog.get_logger(), defaultdict(set), 0
    events, users = Counter("events", "", ["link"]), Gauge("users", "", ["link"])
    async for message in client.messages:
        link, event = message.topic.value.split("/")[2], json.loads(message.payload)
        (present[link].add if event["event"] == "arrival" else present[link].discard)(event["user"])
        events.labels(link).inc()
        users.labels(link).set(len(present[link]))
        log.info("event", link=link, user=event["user"])
        count += 1
        if count % 9 == 0:
            update = json.dumps({"link": link, "channels": len(present[link])})
            await client.publish(f"headend/links/{link}/channels", update, qos=1, retain=True)
        if "reply_to" in event:
            await client.publish(f"headend/links/{link}/replies/{event['reply_to']}", "{}", qos=1)


async def echo(client):
    async for message in client.messages:
        await client.publish("headend/links/0/channels", message.payload, qos=1)


async def main(role, port):
    options = [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)]
    async with aiomqtt.Client("127.0.0.1", port, socket_options=options) as client:
        await client.subscribe("headend/links/+/events", qos=1)
        print("subscribed", flush=True)
        await {"daemon": daemon, "echo": echo}[role](client)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], int(sys.argv[2])))
