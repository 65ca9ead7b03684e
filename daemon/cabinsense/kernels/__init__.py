"""The compiled inner loops. No other code knows numba."""
