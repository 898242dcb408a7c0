"""A regular package, so that a `tests` which another project has installed cannot hide it."""
