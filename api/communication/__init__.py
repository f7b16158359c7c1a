"""The processes of a job, and their groups."""

from msir.communication import management
from msir.communication.management import *

__all__ = []
__all__ += management.__all__
