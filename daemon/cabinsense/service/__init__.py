"""The daemon: its socket, its microphone and its configuration."""
