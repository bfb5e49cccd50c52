"""MQTT clients that apply the daemon's decisions to equipment."""
