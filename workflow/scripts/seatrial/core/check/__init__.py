"""A node's health, from its state alone. A child process reads the state, and rules judge it."""
