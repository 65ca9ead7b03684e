"""Fitting a bundle's scores to labelled windows."""
