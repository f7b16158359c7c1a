"""The release of MindSpore that msir follows. Under `ms-run` it is `mindspore.__version__`."""

__version__ = "2.10.0"
