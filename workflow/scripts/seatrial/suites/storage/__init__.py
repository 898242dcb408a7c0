"""MLPerf Storage: feed emulated accelerators, write checkpoints, and judge by the rules."""
