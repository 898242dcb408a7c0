"""Each suite owns its settings, its expansion into cases and its measurements."""
