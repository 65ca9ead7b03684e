"""From samples to decisions. Nothing here knows of sockets, files or devices."""
