"""One self-contained HTML page that shows a compilation."""

from msir.lowering.report.page import Report, report_on
from msir.lowering.report.recording import Recording

__all__ = ["Recording", "Report", "report_on"]
