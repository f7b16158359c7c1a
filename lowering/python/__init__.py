"""From Python source to `pyfront`, and from there to `ge`."""
