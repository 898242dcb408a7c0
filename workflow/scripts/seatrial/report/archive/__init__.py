"""One node's evidence as an archive for its vendor."""
