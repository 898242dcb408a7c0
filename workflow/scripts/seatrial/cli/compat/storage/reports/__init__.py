"""The parts of `reports reportgen`: the runs that it finds, their sets, and its tables."""
