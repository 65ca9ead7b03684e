"""The socket protocol and its clients, shared by both ends."""
