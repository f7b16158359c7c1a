"""Making and rewriting IR: the Python front end, the passes and their pipelines."""
