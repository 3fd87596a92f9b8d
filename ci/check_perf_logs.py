"""Imports and compares nccl-tests logs, and checks each result and exit code.

Usage: check_perf_logs.py STREAMGATE DATA_DIR [SAVED_LOGS_DIR]

DATA_DIR/perf holds real logs. SAVED_LOGS_DIR holds logs as terminals and launchers leave them, and is
inputs/logs beside DATA_DIR by default.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

# Valid table lines and the exit code. A line is two measurements: out of place and in place.
REAL: dict[str, tuple[int | None, int]] = {
    "nccl_tests_2.17.8_1node.log": (50, 0),
    "nccl_tests_2025_unversioned.log": (20, 0),
    "nccl_tests_2.17.6_failure_and_footer.log": (None, 1),
    "nccl_tests_2.17.6_failed_no_rows.log": (0, 1),
    "nccl_tests_old_error_column.log": (34, 0),
}
SAVED: dict[str, tuple[int | None, int]] = {"colour.log": (2, 0), "tag-output.log": (2, 0)}


def perf(streamgate: str, *arguments: str | Path) -> tuple[Any, int]:
    ran = subprocess.run([streamgate, "perf", *arguments, "--json"], stdout=subprocess.PIPE, check=False)
    return json.loads(ran.stdout), ran.returncode


def is_imported(streamgate: str, log: Path, wanted_lines: int | None, wanted_code: int) -> bool:
    result, code = perf(streamgate, "import", log)
    lines = sum(row["valid"] for row in result["rows"]) / 2
    print(f"{log.name}: {lines:g} valid lines, exit code {code}")
    return wanted_lines in (None, lines) and code == wanted_code


def finds_the_slower_collective(streamgate: str, logs: Path) -> bool:
    """Each folder has runs of all-gather and of all-to-all. Only all-gather is slower in B, by 50%."""
    result, code = perf(streamgate, "compare", logs / "mixed-a", logs / "mixed-b")
    changes = {(size["test"].split()[0], round(size["change_percent"], -1)) for size in result["latency"]["sizes"]}
    print(f"mixed-a against mixed-b: changes in percent {sorted(changes)}, exit code {code}")
    return changes == {("allgather", 50), ("alltoall", 0)} and code == 1


def main(streamgate: str, data: str, saved_logs: str | None = None) -> None:
    results = [is_imported(streamgate, Path(data, "perf", name), *wanted) for name, wanted in REAL.items()]
    saved = Path(saved_logs) if saved_logs else Path(data, "../inputs/logs")
    if saved_logs or saved.is_dir():
        results += [is_imported(streamgate, saved / name, *wanted) for name, wanted in SAVED.items()]
        results.append(finds_the_slower_collective(streamgate, saved))
    else:
        print(f"NOT RUN: the checks on saved logs, since {saved} is not a folder")
    sys.exit(0 if all(results) else "a log was not read as expected")


if __name__ == "__main__":
    main(*sys.argv[1:])
