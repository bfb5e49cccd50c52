"""Topics, payloads, the client, and the detection of lost messages."""
