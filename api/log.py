"""Messages for the user, through the `logging` logger called "msir"."""

import logging

__all__ = ["critical", "debug", "error", "get_level", "get_log_config", "info", "warning"]

_logger = logging.getLogger("msir")
debug, info, warning = _logger.debug, _logger.info, _logger.warning
error, critical = _logger.error, _logger.critical


def get_level() -> str:
    """From "0" for debug to "4" for critical."""
    return str(max(_logger.getEffectiveLevel() // 10 - 1, 0))


def get_log_config() -> dict[str, str]:
    return {"GLOG_v": get_level(), "GLOG_logtostderr": "1"}


def _get_logger() -> logging.Logger:
    """Libraries call this private function of MindSpore to change the level for a while."""
    return _logger
