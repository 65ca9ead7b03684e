"""Detection trials and their costs, as NIST scores them."""
