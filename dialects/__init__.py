"""The `pyfront`, `ge` and `loop` dialects, with their verifier, parser and printer."""
