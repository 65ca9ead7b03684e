"""The daemon's own microphone."""
