"""What runs at a desk: replay, mixing, training and evaluation."""
