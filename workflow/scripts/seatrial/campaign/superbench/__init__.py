"""SuperBench's configuration file and inventory, as a campaign."""
