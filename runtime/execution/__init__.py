"""Running compiled code."""
