"""The baselines that the daemon is measured against, each run as a process of its own.

python -m benchmarks.textbook (daemon | echo) PORT [UPDATES_FOR_EACH_EVENT]
"""

import asyncio
import json
import socket
import sys
from collections import defaultdict

import aiomqtt
import structlog
from prometheus_client import Counter, Gauge


async def daemon(client, share):
    """What one would write from the libraries' tutorials. It keeps nothing on disk.

    As the product does, it logs a line for each update, and none for an event.
    """
    structlog.configure([structlog.processors.TimeStamper(), structlog.processors.JSONRenderer()])
    log, present, owed = structlog.get_logger(), defaultdict(set), 0.0
    events, users = Counter("events", "", ["link"]), Gauge("users", "", ["link"])
    async for message in client.messages:
        link, event = message.topic.value.split("/")[2], json.loads(message.payload)
        (present[link].add if event["event"] == "arrival" else present[link].discard)(event["user"])
        events.labels(link).inc()
        users.labels(link).set(len(present[link]))
        owed += share
        while owed >= 1:
            owed -= 1
            log.info("update", link=link, channels=len(present[link]))
            update = json.dumps({"link": link, "channels": len(present[link])})
            await client.publish(f"headend/links/{link}/channels", update, qos=1, retain=True)
        if "reply_to" in event:
            await client.publish(f"headend/links/{link}/replies/{event['reply_to']}", "{}", qos=1)


async def echo(client, _):
    async for message in client.messages:
        await client.publish("headend/links/0/channels", message.payload, qos=1)


async def main(role, port, share=0.0):
    options = [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)]
    async with aiomqtt.Client("127.0.0.1", port, socket_options=options) as client:
        await client.subscribe("headend/links/+/events", qos=1)
        print("subscribed", flush=True)
        await {"daemon": daemon, "echo": echo}[role](client, share)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], int(sys.argv[2]), *map(float, sys.argv[3:])))
