"""Times `streamgate trace check` against `gzip -dc`, on a gzipped Kineto trace and on larger ones made from it.

Usage: bench_traces.py STREAMGATE TRACE.json.gz. Needs GNU time. The arms take turns; medians are printed.
Exits 1 if the trace as it is takes more than half the time of gzip, or ten times all its events more than 40 MiB.
"""

from __future__ import annotations

import gzip
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

ROUNDS = 9
MOST_TIME = 0.5
MOST_MIB = 40
HOST_ONLY = {"cpu_op", "python_function"}


def measure(command: list[str]) -> tuple[float, float]:
    """Seconds, and peak MiB."""
    start = time.perf_counter()
    ran = subprocess.run(["time", "-f", "%M", *command], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
    return time.perf_counter() - start, int(ran.stderr.split()[-1]) / 1024


def enlarge(events: list[dict[str, Any]], repeated: list[dict[str, Any]], path: Path) -> None:
    """Writes the events, and nine later copies of those that are to be repeated."""
    with gzip.open(path, "wt", compresslevel=6) as file:
        file.write('{"traceEvents": ' + json.dumps(events)[:-1])
        for _ in range(9):
            for event in repeated:
                event["ts"] += 10**9
                for holder, key in [(event, "id"), (event.get("args", {}), "correlation")]:
                    if isinstance(holder.get(key), int):
                        holder[key] += 10**8
            file.write(", " + json.dumps(repeated)[1:-1])
        file.write("]}")


def main() -> int:
    program, trace = sys.argv[1], Path(sys.argv[2])
    events = json.loads(gzip.decompress(trace.read_bytes()))["traceEvents"]
    ratios, peaks = {}, {}
    with tempfile.TemporaryDirectory() as scratch:
        files = {
            "as it is": trace,
            "host events x10": Path(scratch, "host.gz"),
            "all events x10": Path(scratch, "all.gz"),
        }
        enlarge(events, [event for event in events if event.get("cat") in HOST_ONLY], files["host events x10"])
        enlarge(events, events, files["all events x10"])
        for name, path in files.items():
            rounds = [
                (*measure([program, "trace", "check", str(path)]), measure(["gzip", "-dc", str(path)])[0])
                for _ in range(ROUNDS)
            ]
            ours, memory, theirs = (statistics.median(column) for column in zip(*rounds))
            print(f"{name:16} {ours:.3f} s, {memory:.1f} MiB; gzip -dc {theirs:.3f} s; ratio {ours / theirs:.2f}")
            ratios[name], peaks[name] = ours / theirs, memory
    is_met = ratios["as it is"] <= MOST_TIME and peaks["all events x10"] <= MOST_MIB
    print(f"{'met' if is_met else 'MISSED'}: a ratio of at most {MOST_TIME}, and at most {MOST_MIB} MiB")
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
