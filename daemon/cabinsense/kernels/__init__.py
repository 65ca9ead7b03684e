"""The compiled inner loops. No other code knows numba, and running them does not load it."""
