"""Matrix products, convolutions, kernel launches and the burn-in."""
