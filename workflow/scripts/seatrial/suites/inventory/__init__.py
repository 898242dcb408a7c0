"""What each node is made of."""
