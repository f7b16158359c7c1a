"""Spans in the Trace Event format, which Perfetto and `chrome://tracing` read."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msir.dialects.diagnostics import source_line
from msir.runtime.files import write_whole
from msir.runtime.tracing import Span


def _event(span: Span, origin: int) -> dict[str, Any]:
    source = [f"{file}:{line}: {source_line(file, line).strip()}" for file, line in span.lines]
    name = span.name
    if span.category == "kernel" and span.lines:
        name = f"{Path(span.lines[0][0]).name}:{span.lines[0][1]} {name}"
    return {
        "name": name,
        "cat": span.category,
        "ph": "X",
        "ts": (span.start - origin) / 1000,
        "dur": (span.end - span.start) / 1000,
        "pid": os.getpid(),
        "tid": span.thread,
        "args": {"source": source, **span.details},
    }


def write_trace(
    path: Path, spans: Sequence[Span], metadata: Mapping[str, Any], pretty: bool
) -> None:
    ordered = sorted(spans, key=lambda span: (span.start, -span.end))
    trace = {
        "traceEvents": [_event(span, ordered[0].start) for span in ordered],
        "otherData": metadata,
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, json.dumps(trace, indent=1 if pretty else None).encode())
