"""Checks `streamgate trace` against real traces, and against faults planted in them.

Usage: check_traces.py STREAMGATE DATA. DATA holds kineto/, rocprofv3/ and expected.json.
The faults are planted here with Python's own JSON reader, which shares nothing with streamgate's.
"""

from __future__ import annotations

import gzip
import json
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

WORK = {"kernel", "gpu_memcpy", "gpu_memset"}
CALLS = {"cuda_runtime", "cuda_driver"}
DENY = ("--deny", "warnings")
# The real traces that get a warning. Three ranks of the first lack the kernels of their last 22 launches, although
# a hipDeviceSynchronize follows.
WARNINGS = {"kineto/ddp4_stream_args_merged.json.gz": {"lost-work"}}


class Checker:
    def __init__(self, program: str, data: Path, scratch: Path) -> None:
        self.program, self.data, self.scratch = program, data, scratch
        self.failures = 0

    def expect(self, what: str, found: object, expected: object) -> None:
        self.failures += found != expected
        print(f"ok    {what}" if found == expected else f"WRONG {what}: {found}, and should be {expected}")

    def trace(self, *words: object) -> subprocess.CompletedProcess[str]:
        return subprocess.run([self.program, "trace", *map(str, words)], capture_output=True, text=True, check=False)

    def findings(self, severity: str, *words: object) -> tuple[int, set[str]]:
        ran = self.trace("check", "--json", *words)
        findings = [finding for trace in json.loads(ran.stdout)["traces"] for finding in trace["findings"]]
        return ran.returncode, {finding["check"] for finding in findings if finding["severity"] == severity}

    def errors(self, *words: object) -> tuple[int, set[str]]:
        return self.findings("error", *words)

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
            warnings = {finding["check"] for finding in trace["findings"] if finding["severity"] == "warning"}
            self.expect(f"{name}: warnings", warnings, WARNINGS.get(name, set()))
        # The kernel table is an excerpt: it lacks 178 launches of the API table, yet has the work of the last one.
        tables = sorted((self.data / "rocprofv3").glob("decode_*.csv"))
        self.expect("two tables of one run", self.findings("warning", *tables), (0, {"lost-work"}))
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

    def planted_losses(self) -> None:
        for name in ["h200_ddp4/rank0", "mi250_stream_args", "mi300_resnet_rank0"]:
            events = [e for e in self.load(f"kineto/{name}.json.gz")["traceEvents"] if e.get("cat") in WORK | CALLS]
            calls = {e["args"]["correlation"] for e in events if e["cat"] in CALLS}
            work = [e for e in events if e["cat"] in WORK and e["args"]["correlation"] in calls]
            work.sort(key=lambda event: event["ts"])
            middle = len(work) // 2
            for place, event in [("first", work[0]), ("middle", work[middle]), ("last", work[-1])]:
                damaged = self.save("lost.json", [e for e in events if e is not event])
                self.expect(f"{name} without its {place} work", self.errors(damaged, *DENY), (1, {"lost-work"}))
            for share in [0.3, 0.6, 0.9]:
                end = work[int(len(work) * share)]["ts"]
                window = self.save("window.json", [e for e in events if e["ts"] + e["dur"] <= end])
                self.expect(f"{name} cut off at {share}", self.errors(window, *DENY), (0, set()))

    def planted_replays(self) -> None:
        """Repeats a step that has one graph replay, and removes a node from one of the copies."""
        step = [e for e in self.load("kineto/mi300_vllm_graph.json.gz")["traceEvents"] if e.get("cat") in WORK | CALLS]
        steps = [
            [
                {**e, "ts": e["ts"] + n * 10**5, "args": {"correlation": e["args"]["correlation"] + n * 10**6}}
                for e in step
            ]
            for n in range(3)
        ]
        events = [event for copy in steps for event in copy]
        self.expect("three whole replays", self.errors(self.save("graph.json", events), *DENY), (0, set()))
        for number, copy in enumerate(steps):
            (launch,) = [e for e in copy if e["name"] == "hipGraphLaunch"]
            nodes = [e for e in copy if e["cat"] in WORK and e["args"] == launch["args"]]
            damaged = self.save("graph.json", [e for e in events if e is not nodes[200]])
            self.expect(f"replay {number} lacks a node", self.errors(damaged, *DENY), (1, {"lost-work"}))

    def archives(self) -> None:
        folder = self.data / "kineto/h200_ddp4"
        with tarfile.open(self.scratch / "job.tar.gz", "w:gz") as tar:
            tar.add(folder, "job")
        with zipfile.ZipFile(self.scratch / "job.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for path in folder.iterdir():
                archive.write(path, path.name)
        for name in ["job.tar.gz", "job.zip"]:
            self.expect(f"{name}: four ranks", self.errors(self.scratch / name, "--ranks", 4), (0, set()))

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
        checker.planted_losses()
        checker.planted_replays()
        checker.archives()
        checker.regrouped()
    return 1 if checker.failures else 0


if __name__ == "__main__":
    sys.exit(main())
