"""Messages for the user, through the `logging` logger called "msir"."""

import logging

__all__ = ["critical", "debug", "error", "get_level", "info", "warning"]

_logger = logging.getLogger("msir")
debug, info, warning = _logger.debug, _logger.info, _logger.warning
error, critical = _logger.error, _logger.critical


def get_level() -> str:
    """From "0" for debug to "4" for critical."""
    return str(max(_logger.getEffectiveLevel() // 10 - 1, 0))
