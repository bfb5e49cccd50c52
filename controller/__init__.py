"""The daemon: a core without I/O, and the shell that joins it to MQTT, disk and HTTP."""
