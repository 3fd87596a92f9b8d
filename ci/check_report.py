"""Opens report.html of a large simulated run in Chromium, in wide and narrow windows, light and dark.

It fails if anything is cut off, or if a colour does not mean what it means elsewhere. A short real run is
copied for many stacks and three nights, which gives hundreds of cells cheaply.

Usage: check_report.py STREAMGATE [FOLDER]    FOLDER, which must be new, keeps the page and screenshots.
"""

from __future__ import annotations

import html
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

WIDTHS = [1600, 1024, 700, 360]
SCHEMES = {"light": 1, "dark": 0}
IMAGES = 14
LONG_PATH = "/srv/builds/" + "0123456789abcdef" * 5 + "/librccl.so.1"
SWEEP = "sweep --exact ddp null-to-named stream-switch destroyed-stream/dangling paths/after-destroy launch-cost"
SWEEP += " runtime/destroy torch-ddp --width 64 --bucket 2048 --rccl ref:safe --rccl ref:record-on-switch"
BENCH = "bench --rccl ref:safe --rccl ref:tag -b 8 -e 64 -n 2 -w 1 --rounds 1"
# Styles that the check must find fault with, and the start of what it must say.
FAULTS = {"p { white-space: nowrap }": "cut off", "circle.unsure { color: green }": "wrong colour"}


def streamgate(folder: Path, line: str, code: int) -> None:
    program = Path(sys.argv[1]).resolve()
    done = subprocess.run([program, *line.split()], cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode != code:
        sys.exit(f"streamgate {line} exited with {done.returncode}:\n{done.stdout}{done.stderr}")


def night(results: dict[str, Any], day: int) -> dict[str, Any]:
    """The run on many stacks. Each day, other cells pass, lack a verdict or are excused."""
    cells = [cell for cell in results["cells"] if cell["control"] or cell["case"] == "bench"]
    swept = [cell for cell in results["cells"] if cell not in cells]
    for image in range(IMAGES):
        for original in swept:
            cell = json.loads(json.dumps(original))
            cell["stack_name"] = f"rocm-7.{image} {cell['rccl'][4:]}"
            cell["id"] += f"_{image}" if image else ""
            if cell["outcome"] == "fail" and image % 4 == day:
                cell.update(outcome="pass", signature=None)
            elif cell["outcome"] == "fail" and image % 4 == 0:
                cell["excused"] = "known failure"
            elif cell["case"] == "null-to-named" and image == day:
                cell.update(outcome="no-verdict", detail=f"cannot load {LONG_PATH}")
            for library in cell["libraries"]:
                if library["role"] == "collectives" and image == 2:
                    library.update(sha256=str(day) * 64, path=LONG_PATH, stand_in=False, version=f"2.29.{day}")
            cells.append(cell)
    environment = {"LD_LIBRARY_PATH": f"{LONG_PATH}:/opt/day{day}"}
    return {**results, "cells": cells, "started": f"2026-03-0{day}T02:00:00Z", "environment": environment}


def make_page(folder: Path) -> str:
    streamgate(folder, f"{SWEEP} --target sim --out sweep", 1)
    streamgate(folder, f"{BENCH} --target sim --out bench", 1)
    streamgate(folder, "merge sweep bench --out night3", 1)
    results = json.loads((folder / "night3/results.json").read_text())
    for day in (1, 2, 3):
        (folder / f"night{day}").mkdir(exist_ok=True)
        (folder / f"night{day}/results.json").write_text(json.dumps(night(results, day)))
    streamgate(folder, "report night3 --history night1 night2", 1)
    print(f"The page has {len(night(results, 3)['cells'])} simulated cells.")
    return (folder / "night3/report.html").read_text()


def chromium(folder: Path, page: str, scheme: str, *options: str) -> str:
    (folder / "frame.html").write_text(f'<!DOCTYPE html><meta charset="utf-8"><body style="margin: 0">{page}')
    command = ["chromium", "--headless", "--disable-gpu", "--hide-scrollbars", "--disable-background-networking"]
    command += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={folder / 'profile'}"]
    command += [f"--blink-settings=preferredColorScheme={SCHEMES[scheme]}", *options]
    # Chromium does not start as root with its sandbox, and CI containers run as root.
    command += ["--no-sandbox"] if os.geteuid() == 0 else []
    command += [(folder / "frame.html").as_uri()]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout


def frame(page: str, width: int, height: int) -> str:
    """The page in a frame, since Chromium's own window cannot be as narrow as a phone."""
    return f'<iframe style="border: 0" width="{width}" height="{height}" srcdoc="{html.escape(page)}"></iframe>'


def problems(folder: Path, pages: list[tuple[str, int]], scheme: str) -> list[list[str]]:
    """What is wrong with each page at its width."""
    script = Path(__file__).with_suffix(".js").read_text()
    script += "onload = () => document.body.replaceChildren(JSON.stringify(Array.from(frames, problemsOf)));"
    frames = "".join(frame(page, width, 800) for page, width in pages)
    dom = chromium(folder, f"<script>{script}</script>{frames}", scheme, "--dump-dom")
    found = re.search(r"<body[^>]*>(\[.*\])</body>", dom, re.DOTALL)
    if not found:
        sys.exit("The check did not run in the browser.")
    lists: list[list[str]] = json.loads(html.unescape(found[1]))
    return lists


def check(folder: Path, keeps_screenshots: bool) -> int:
    page = make_page(folder)
    failed = False
    for scheme, widths in (("light", WIDTHS), ("dark", WIDTHS[:1])):
        for width, found in zip(widths, problems(folder, [(page, width) for width in widths], scheme)):
            print(f"{width} px, {scheme}: {len(found) or 'nothing'} wrong", *found[:10], sep="\n  ")
            failed |= bool(found)
            if keeps_screenshots:
                options = (f"--screenshot={folder / f'{scheme}-{width}.png'}", f"--window-size={width},4000")
                chromium(folder, frame(page, width, 4000), scheme, *options)
    faulty = [(page.replace("</style>", f"{style}</style>"), WIDTHS[-1]) for style in FAULTS]
    for (style, expected), found in zip(FAULTS.items(), problems(folder, faulty, "light")):
        is_caught = any(problem.startswith(expected) for problem in found)
        print(f"The planted fault `{style}` was {'caught' if is_caught else 'NOT CAUGHT'}.")
        failed |= not is_caught
    return int(failed)


def main() -> int:
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    if len(sys.argv) == 3:
        Path(sys.argv[2]).mkdir()
        return check(Path(sys.argv[2]).resolve(), keeps_screenshots=True)
    with tempfile.TemporaryDirectory() as folder:
        return check(Path(folder), keeps_screenshots=False)


if __name__ == "__main__":
    sys.exit(main())
