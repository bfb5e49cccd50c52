"""Receives RTP until its input closes, and prints how many frames came whole, and their bytes.

Usage: rtp_sink.py ADDRESS PORT FRAMES_PER_SECOND
"""

import json
import select
import socket
import struct
import sys
from collections import defaultdict


def main(address, port, frames_per_second):
    sink = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    sink.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
    sink.bind((address, int(port)))
    print("listening", flush=True)
    streams = defaultdict(list)
    while sink in select.select([sink, sys.stdin], [], [])[0]:
        packet = sink.recv(2048)
        flags, number, timestamp, source = struct.unpack_from("!xBHII", packet)
        streams[source].append((number, timestamp, flags >> 7, len(packet) - 12))
    frames = whole = size = 0
    for packets in streams.values():
        ticks = (packets[-1][1] - packets[0][1]) % 2**32
        frames += round(ticks / 90_000 * int(frames_per_second)) + 1
        expected, intact, pending = packets[0][0], True, 0
        for number, _, ends_frame, length in packets:
            # After a gap, nothing shows whether this frame's first packet was among the lost.
            intact, pending = intact and number == expected, pending + length
            expected = (number + 1) % 2**16
            if ends_frame:
                whole, size = whole + intact, size + pending * intact
                intact, pending = True, 0
    print(json.dumps({"frames": frames, "whole": whole, "bytes": size}))


if __name__ == "__main__":
    main(*sys.argv[1:])
