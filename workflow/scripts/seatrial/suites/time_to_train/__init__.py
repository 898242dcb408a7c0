"""MLPerf HPC's time to train, with the movement of data counted apart."""
