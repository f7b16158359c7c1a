"""What IR is legal: the `pyfront`, `ge` and `loop` dialects, and their text."""
