"""Training and inference of real architectures, with random weights and data."""
