"""Recorded drives, through the pipeline or into a running daemon."""
