"""Judges the promises from MQTT messages alone. It shares no decision code with the engine.

`auditor` passes each message to its `link`. `progress`, `membership`, `terms` and `rates` hold what
a subscriber can know, and `budget` and `room` check it.
"""
