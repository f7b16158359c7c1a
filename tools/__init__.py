"""The commands `ms-opt` and `ms-run`."""
