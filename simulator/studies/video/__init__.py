"""Buffered video (thesis, chapter 3): when to renegotiate the rate that drains a buffer."""
