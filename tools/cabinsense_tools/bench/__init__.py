"""Speed, measured beside what an integrator would otherwise run."""
