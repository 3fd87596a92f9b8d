"""Checks `streamgate trace` against real traces, and against faults planted in them.

Usage: check_traces.py STREAMGATE DATA. DATA holds kineto/, rocprofv3/ and expected.json.
The faults are planted here with Python's own JSON reader, which shares nothing with streamgate's.
"""

from __future__ import annotations

import gzip
import json
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any


class Checker:
    def __init__(self, program: str, data: Path, scratch: Path) -> None:
        self.program, self.data, self.scratch = program, data, scratch
        self.failures = 0

    def expect(self, what: str, found: object, expected: object) -> None:
        self.failures += found != expected
        print(f"ok    {what}" if found == expected else f"WRONG {what}: {found}, and should be {expected}")

    def trace(self, *words: object) -> subprocess.CompletedProcess[str]:
        return subprocess.run([self.program, "trace", *map(str, words)], capture_output=True, text=True, check=False)

    def errors(self, *words: object) -> tuple[int, set[str]]:
        ran = self.trace("check", "--json", *words)
        findings = [finding for trace in json.loads(ran.stdout)["traces"] for finding in trace["findings"]]
        return ran.returncode, {finding["check"] for finding in findings if finding["severity"] == "error"}

    def load(self, name: str) -> Any:
        return json.loads(gzip.decompress((self.data / name).read_bytes()))

    def save(self, name: str, value: object) -> Path:
        (self.scratch / name).write_text(json.dumps(value))
        return self.scratch / name

    def counts(self) -> None:
        for name, expected in json.loads((self.data / "expected.json").read_text()).items():
            ran = self.trace("check", "--json", self.data / name)
            (trace,) = json.loads(ran.stdout)["traces"]
            found = {**trace, "rows": len(trace["rows"]), "exit": ran.returncode}
            self.expect(name, {key: found[key] for key in expected}, expected)
        folder = self.data / "kineto/h200_ddp4"
        self.expect("four ranks of four", self.errors(folder, "--ranks", 4), (0, set()))
        self.expect("four ranks of five", self.errors(folder, "--ranks", 5), (1, {"missing-rank"}))

    def planted_rows(self) -> None:
        name = "kineto/ddp4_stream_args_merged.json.gz"
        for fault, check in [("merged", "shared-row"), ("moved", "misplaced-copy")]:
            trace = self.load(name)
            events = trace["traceEvents"]
            if fault == "merged":
                changed_events, row = [e for e in events if e.get("cat") == "kernel" and e["tid"] == 4], 0
            else:
                changed_events, row = [e for e in events if e.get("cat") == "gpu_memcpy" and "HtoD" in e["name"]], 4
            for event in changed_events:
                event["tid"] = event["args"]["stream"] = row
            broken, fixed = self.save(f"{fault}.json", trace), self.scratch / f"{fault}.fixed.json"
            code, errors = self.errors(broken)
            self.expect(f"{len(changed_events)} events {fault}: caught", (code, check in errors), (1, True))
            self.expect(f"{fault}: differs", self.trace("diff", self.data / name, broken).returncode, 1)
            self.trace("repair", broken, "-o", fixed)
            self.expect(f"{fault}: repaired", self.errors(fixed, "--require", check), (0, set()))
            self.expect(f"{fault}: as it was", self.trace("diff", self.data / name, fixed).returncode, 0)
            pairs = zip(events, json.loads(fixed.read_text())["traceEvents"])
            changed = [old for old, new in pairs if old != new]
            self.expect(f"{fault}: nothing else changed", changed == changed_events, True)

    def regrouped(self) -> None:
        name = "rocprofv3/567_streams_5_queues.json.gz"
        trace = self.load(name)
        (process,) = trace["rocprofiler-sdk-tool"]
        names = {symbol["kernel_id"]: symbol["formatted_kernel_name"] for symbol in process["kernel_symbols"]}
        streams: dict[int, Counter[str]] = defaultdict(Counter)
        for kernel in process["buffer_records"]["kernel_dispatch"]:
            streams[kernel["stream_id"]["handle"]][names[kernel["dispatch_info"]["kernel_id"]]] += 1
            kernel["stream_id"] = kernel["dispatch_info"]["queue_id"]
        listed = [
            {
                "name": str(stream),
                "default": stream == 0,
                "work": [{"kind": "kernel", "name": kernel, "count": count} for kernel, count in work.items()],
            }
            for stream, work in streams.items()
        ]
        record = self.save("record.json", {"schema": 1, "rank": 0, "world_size": 1, "streams": listed})
        self.expect("567 streams by stream", self.errors(self.data / name, "--launches", record), (0, set()))
        code, errors = self.errors(self.save("by-queue.json", trace), "--launches", record)
        self.expect("567 streams by queue", (code, "shared-row" in errors), (1, True))


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        checker = Checker(sys.argv[1], Path(sys.argv[2]), Path(scratch))
        checker.counts()
        checker.planted_rows()
        checker.regrouped()
    return 1 if checker.failures else 0


if __name__ == "__main__":
    sys.exit(main())
