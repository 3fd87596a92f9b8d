"""On a real GPU: what a PyTorch launch loop costs by itself, under torch.profiler, and under streamgate's tools.

Usage: bench_overhead.py STREAMGATE [ARM ...], with a Python that has PyTorch. Each arm has a process of its own in
each round, the arms take turns, and all batches of an arm give one median.
"""

from __future__ import annotations

import contextlib
import importlib
import json
import statistics
import subprocess
import sys
import tempfile
import time

ROUNDS, BATCHES, LAUNCHES = 3, 40, 1000


def loop(arm: str) -> None:
    torch = importlib.import_module("torch")
    array, samples = torch.zeros(1, device="cuda"), []
    # GPU activity alone is the cheapest way to run torch.profiler.
    profiler = torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA])
    with profiler if arm == "torch.profiler" else contextlib.nullcontext():
        for _ in range(BATCHES):
            start = time.perf_counter()
            for _ in range(LAUNCHES):
                array.add_(1)
            torch.cuda.synchronize()
            samples.append((time.perf_counter() - start) / LAUNCHES * 1e6)
    print(json.dumps(samples[1:]))


def main(program: str, arms: list[str]) -> None:
    samples: dict[str, list[float]] = {arm: [] for arm in ["plain", *(arms or ["torch.profiler", "profile"])]}
    for _ in range(ROUNDS):
        for arm, times in samples.items():
            with tempfile.TemporaryDirectory() as out:
                tool = [] if arm in ("plain", "torch.profiler") else [program, arm, "--out", out, "--"]
                ran = subprocess.run(
                    [*tool, sys.executable, __file__, "--loop", arm], stdout=subprocess.PIPE, check=True
                )
            times.extend(json.loads(ran.stdout))
    for arm, times in samples.items():
        median, (low, _, high) = statistics.median(times), statistics.quantiles(times)
        ratio = median / statistics.median(samples["plain"])
        print(f"{arm:15} {median:.2f} us a launch (quartiles {low:.2f} and {high:.2f}), ratio {ratio:.3f}")


if __name__ == "__main__":
    if sys.argv[1] == "--loop":
        loop(sys.argv[2])
    else:
        main(sys.argv[1], sys.argv[2:])
