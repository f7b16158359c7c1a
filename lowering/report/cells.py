"""The tree that the paths of Cells, or the names of imported nodes, form."""

from functools import lru_cache


@lru_cache(maxsize=4096)
def lineage(path: str) -> tuple[str, ...]:
    """The paths from the root, which is "", down to `path`. Model files separate parts by `/`."""
    separator = "/" if "/" in path else "."
    ends = [at for at, letter in enumerate(path) if letter == separator and at]
    return ("", *(path[:end] for end in ends), path) if path else ("",)
