"""The shipped bundles, and the recipes that rebuild them."""
