"""The error for a model that can be shown but not run."""


class NotRunnable(ValueError):
    """The message says why. `listing` has a line for each node."""

    def __init__(self, message: str, listing: str) -> None:
        super().__init__(message)
        self.listing = listing
