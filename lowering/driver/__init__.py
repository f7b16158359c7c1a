"""The pipelines, and the path from a call of a compiled function to its results."""
