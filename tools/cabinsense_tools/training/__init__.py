"""From labelled windows to a bundle."""
