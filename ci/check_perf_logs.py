"""Imports real nccl-tests logs, and checks each one's line count and exit code.

Usage: check_perf_logs.py STREAMGATE DATA_DIR
"""

import json
import subprocess
import sys
from pathlib import Path

# Valid table lines and the exit code. A line is two measurements: out of place and in place.
EXPECTED = {
    "nccl_tests_2.17.8_1node.log": (50, 0),
    "nccl_tests_2025_unversioned.log": (20, 0),
    "nccl_tests_2.17.6_failure_and_footer.log": (None, 1),
    "nccl_tests_2.17.6_failed_no_rows.log": (0, 1),
    "nccl_tests_old_error_column.log": (34, 0),
}


def is_right(streamgate: str, log: Path) -> bool:
    ran = subprocess.run([streamgate, "perf", "import", log, "--json"], stdout=subprocess.PIPE, check=False)
    lines = sum(row["valid"] for row in json.loads(ran.stdout)["rows"]) / 2
    wanted_lines, wanted_code = EXPECTED[log.name]
    print(f"{log.name}: {lines:g} valid lines, exit code {ran.returncode}")
    return wanted_lines in (None, lines) and ran.returncode == wanted_code


if __name__ == "__main__":
    results = [is_right(sys.argv[1], Path(sys.argv[2], "perf", name)) for name in EXPECTED]
    sys.exit(0 if all(results) else "a log was not read as expected")
