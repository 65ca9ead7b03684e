"""Labelled windows, mixed from single sounds in simulated cabins."""
