"""Collective communication, with a world size of 1."""

from msir.communication import management
from msir.communication.management import *

__all__ = []
__all__ += management.__all__
