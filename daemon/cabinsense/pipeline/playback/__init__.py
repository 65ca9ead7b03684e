"""Removing what the car's own loudspeakers play, given their signal as a reference."""
