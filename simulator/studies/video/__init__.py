"""Buffered video (thesis, chapter 3): when to renegotiate the rate that drains a buffer.

`problem` states it, for packets from `sources`. `study` solves it, on a `model` or by `learning`,
and `experiment` sets that up from a user's options.
"""
