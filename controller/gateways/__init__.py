"""MQTT clients that join the contract to equipment."""
