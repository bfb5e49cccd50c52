"""Judges the promises from MQTT messages alone. It shares no decision code with the engine."""
