"""The commands that run in the car."""
