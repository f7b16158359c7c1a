"""Summaries for MindInsight, which msir does not write."""

from msir.common._names import Unsupported

__all__ = ["SummaryCollector", "SummaryRecord"]


class SummaryRecord(Unsupported):
    advice = "record values with a Callback of your own, or with History"


class SummaryCollector(SummaryRecord):
    pass
