"""Checks `streamgate trace diff` on real traces, and on traces of the simulator under each attribution.

Usage: check_trace_diff.py STREAMGATE DATA. DATA holds kineto/.
"""

from __future__ import annotations

import gzip
import json
import subprocess
import sys
import tempfile
from pathlib import Path

RESNET_TABLE = """\
| before | 1 | 2978 | 0 | 550 |
| before | 4 | 0 | 17 | 0 |
| after | 0 | 2978 | 0 | 550 |
| after | 1 | 0 | 17 | 0 |
"""


class Checker:
    def __init__(self, program: str, data: Path, scratch: Path) -> None:
        self.program, self.data, self.scratch = program, data, scratch
        self.failures = 0

    def run(self, *words: object) -> subprocess.CompletedProcess[str]:
        return subprocess.run([self.program, *map(str, words)], capture_output=True, text=True, check=False)

    def expect(self, what: str, arguments: list[object], code: int, *texts: str) -> None:
        ran = self.run("trace", "diff", "--markdown", *arguments)
        is_right = ran.returncode == code and all(text in ran.stdout for text in texts)
        self.failures += not is_right
        print(f"ok    {what}" if is_right else f"WRONG {what}: exit code {ran.returncode}\n{ran.stdout}{ran.stderr}")

    def renumbered_resnet(self, name: str, compute: int, rccl: int) -> Path:
        trace = json.loads(gzip.decompress((self.data / "kineto/mi300_resnet_rank0.json.gz").read_bytes()))
        events = trace["traceEvents"]
        kernels = [event for event in events if event.get("cat") == "kernel"]
        rows = {(kernel["pid"], kernel["tid"]): rccl if "nccl" in kernel["name"] else compute for kernel in kernels}
        for event in events:
            event["tid"] = rows.get((event["pid"], event["tid"]), event["tid"])
            if event.get("cat") in ("kernel", "gpu_memcpy", "gpu_memset"):
                event["args"]["stream"] = event["tid"]
        (self.scratch / name).write_text(json.dumps(trace))
        return self.scratch / name

    def real_traces(self) -> None:
        pair: list[object] = [self.renumbered_resnet("a.json", 1, 4), self.renumbered_resnet("b.json", 0, 1)]
        told = [RESNET_TABLE, "row 1 is now row 0", "row 4 is now row 1", "numbering | no | yes |"]
        self.expect("MI300, renumbered", pair, 0, *told)
        self.expect("MI300, renumbered, with --row-numbers", [*pair, "--row-numbers"], 1, *told)
        ranks = self.data / "kineto/h200_ddp4"
        self.expect("H200, a folder of ranks", [ranks, ranks, "--row-numbers"], 0, "| before | 0-3 |", "SAME:")

    def attributions(self) -> None:
        results = self.scratch / "results"
        self.run("run", "ddp", "--exact", "--target", "sim", "--out", results).check_returncode()
        (cell,) = (cell for cell in json.loads((results / "results.json").read_text())["cells"] if not cell["control"])
        by_stream = results / cell["id"] / "rank0.trace.json"
        by_queue, backfill = (self.scratch / f"{rule}.json" for rule in ("by-queue", "backfill"))
        for path in (by_queue, backfill):
            self.run("trace", "repair", by_stream, "--attribution", path.stem, "-o", path).check_returncode()
        self.expect("simulator, backfill to by stream", [backfill, by_stream], 0, "is now row 0", "| no | yes |")
        moved = ["3 events moved from row 0 to row", ": 3 HtoD copies", "DIFFERENT in 1 way:"]
        self.expect("simulator, by queue to backfill", [by_queue, backfill], 1, *moved)


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        checker = Checker(sys.argv[1], Path(sys.argv[2]), Path(scratch))
        checker.real_traces()
        checker.attributions()
    return 1 if checker.failures else 0


if __name__ == "__main__":
    sys.exit(main())
