"""Making and rewriting IR: the Python front end, the passes and their pipelines."""

# Passes read the tables of rules, which this package fills.
import msir.runtime.operators  # noqa: F401
