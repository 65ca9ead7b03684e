"""Model bundles: their manifest, and reading them from a folder."""
