"""The world of processes, which has one member."""

from msir.communication import management
from msir.communication.management import *

__all__ = []
__all__ += management.__all__
