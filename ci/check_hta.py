"""Checks that HolisticTraceAnalysis loads a `ddp` cell's traces, and finds the streams that streamgate does.

Usage: check_hta.py STREAMGATE
"""

from __future__ import annotations

import importlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path


def main() -> int:
    analysis = importlib.import_module("hta.trace_analysis")
    with tempfile.TemporaryDirectory() as out:
        subprocess.run([sys.argv[1], "run", "ddp", "--target", "sim", "--out", out], capture_output=True, check=True)
        cell = Path(out) / "ddp_sim-7_ref-safe"
        checked = subprocess.run([sys.argv[1], "trace", "check", "--json", cell], capture_output=True, check=True)
        traces = {trace["ranks"][0]: trace for trace in json.loads(checked.stdout)["traces"]}
        loaded = analysis.TraceAnalysis(
            trace_files={rank: trace["path"] for rank, trace in traces.items()}, trace_dir=str(cell)
        )
    wrong = len(traces) != 4
    for rank, trace in traces.items():
        events = loaded.t.get_trace(rank)
        theirs = {
            int(stream): int(count) for stream, count in events[events.stream >= 0].groupby("stream").size().items()
        }
        ours = {int(row["row"]): row["events"] for row in trace["rows"]}
        print(f"rank {rank}: HolisticTraceAnalysis has {theirs}, and streamgate {ours}")
        wrong |= theirs != ours
    return int(wrong)


if __name__ == "__main__":
    sys.exit(main())
