"""MLPerf Storage training: size a dataset, generate it, feed emulated accelerators."""
