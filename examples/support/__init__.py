"""What the examples need besides tallow."""
