"""On a real GPU: what a loop of small launches costs under a tool, as a multiple of the plain loop's time.

Usage: bench_overhead.py STREAMGATE c|torch ROUNDS ARM ...

An arm is `sanitize`, `profile`, `record`, `torch.profiler` or `torch-sanitizer`. The `torch` loop needs a Python with
PyTorch, and the `c` loop nvcc or hipcc. Each round starts a new process for each arm and for the plain loop. These
take turns, batch by batch and in a rotating order, on one core. A round gives one sample for each arm, its median
batch, and `streamgate perf compare` gives the 95% interval.
"""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WARM_UP, BATCHES, LAUNCHES = 3, 15, 1000
OUR_TOOLS = ("sanitize", "profile", "record")

C_LOOP = """
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <sched.h>
#ifdef __HIPCC__
#include <hip/hip_runtime.h>
#define cudaMalloc hipMalloc
#define cudaDeviceSynchronize hipDeviceSynchronize
#endif
__global__ void add(float *to, const float *from, int count) { if (threadIdx.x < count) to[threadIdx.x] += *from; }
int main(int, char **arguments) {
  float *to, *from;
  cpu_set_t core = {};
  int launches = atoi(arguments[2]);
  CPU_SET(atoi(arguments[1]), &core);
  if (cudaMalloc(&to, 4) || cudaMalloc(&from, 4) || sched_setaffinity(0, sizeof core, &core)) return 1;
  while (getchar() != EOF) {
    auto start = std::chrono::steady_clock::now();
    for (int launch = 0; launch < launches; launch++) add<<<1, 1>>>(to, from, 1);
    if (cudaDeviceSynchronize()) return 1;
    std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
    printf("%f\\n", time.count() / launches), fflush(stdout);
  }
}
"""


def torch_loop(core: int, arm: str) -> None:
    """Runs a batch for each character of standard input, and prints its microseconds for one launch."""
    torch = importlib.import_module("torch")
    if arm == "torch-sanitizer":
        importlib.import_module("torch.cuda._sanitizer").enable_cuda_sanitizer()
    array = torch.zeros(1, device="cuda")
    # GPU activity alone is the cheapest way to run torch.profiler.
    profiler = torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA])
    with profiler if arm == "torch.profiler" else contextlib.nullcontext():
        os.sched_setaffinity(0, {core})
        while sys.stdin.read(1):
            start = time.perf_counter()
            for _ in range(LAUNCHES):
                array.add_(1)
            torch.cuda.synchronize()
            print((time.perf_counter() - start) / LAUNCHES * 1e6, flush=True)


def batch(process: subprocess.Popen[bytes]) -> float:
    assert process.stdin and process.stdout
    process.stdin.write(b".")
    return float(process.stdout.readline() or sys.exit(f"this loop has failed: {process.args!r}"))


def one_round(commands: dict[str, list[str]]) -> dict[str, float]:
    with contextlib.ExitStack() as stack:
        pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
        processes = [
            (arm, stack.enter_context(subprocess.Popen(command, 0, stdin=pipe, stdout=pipe, stderr=quiet)))
            for arm, command in commands.items()
        ]
        times: dict[str, list[float]] = {arm: [] for arm in commands}
        for _ in range(WARM_UP + BATCHES):
            processes = processes[1:] + processes[:1]
            for arm, process in processes:
                times[arm].append(batch(process))
    return {arm: statistics.median(batches[WARM_UP:]) for arm, batches in times.items()}


def as_perf_log(samples: list[float]) -> str:
    """The samples as a table of nccl-tests, in which a line that comes again is one more sample."""
    header = "# Collective test starting: launch_perf\n# size count type redop root time algbw busbw #wrong\n"
    rows = "".join(f"4 1 float sum -1 {sample:.4f} 0 0 0\n" for sample in samples)
    return header + rows + "# Out of bounds values : 0 OK\n# Avg bus bandwidth    : 0\n"


def main(streamgate: str, loop: str, rounds: int, tools: list[str], work: Path) -> None:
    core, compiler = str(max(os.sched_getaffinity(0))), shutil.which("hipcc") or "nvcc"
    if loop == "c":
        (work / "loop.cu").write_text(C_LOOP)
        subprocess.run([compiler, "-O2", "loop.cu", "-o", "loop"], cwd=work, check=True)

    def command(arm: str) -> list[str]:
        tool = [streamgate, arm, "--out", tempfile.mkdtemp(dir=work), "--"] if arm in OUR_TOOLS else []
        if loop == "c":
            return [*tool, str(work / "loop"), core, str(LAUNCHES)]
        return [*tool, sys.executable, __file__, "--loop", core, arm]

    arms = ["plain", *tools]
    samples = [one_round({arm: command(arm) for arm in arms}) for _ in range(rounds)]
    for arm in arms:
        (work / f"{arm}.log").write_text(as_perf_log([sample[arm] for sample in samples]))
    for arm in tools:
        compare = [streamgate, "perf", "compare", "plain.log", f"{arm}.log", "--json"]
        ran = subprocess.run(compare, cwd=work, stdout=subprocess.PIPE, check=False)
        size = json.loads(ran.stdout)["latency"]["sizes"][0]
        percents = [size["change_percent"], *(size["interval_percent"] or [float("nan")] * 2)]
        ratio, low, high = (1 + percent / 100 for percent in percents)
        times = f"{size['b_us']:.2f} us against {size['a_us']:.2f}"
        print(f"{loop} loop, {arm}: {times}, ratio {ratio:.3f} ({low:.3f} to {high:.3f})")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--loop"]:
        torch_loop(int(sys.argv[2]), sys.argv[3])
    elif len(sys.argv) > 4 and sys.argv[2] in ("c", "torch") and sys.argv[3].isdigit():
        known = {*OUR_TOOLS, *(["torch.profiler", "torch-sanitizer"] if sys.argv[2] == "torch" else [])}
        if unknown := set(sys.argv[4:]) - known:
            sys.exit(f"the {sys.argv[2]} loop has no arm {unknown.pop()}")
        with tempfile.TemporaryDirectory() as folder:
            binary = os.path.abspath(shutil.which(sys.argv[1]) or sys.exit(f"cannot run {sys.argv[1]}"))
            main(binary, sys.argv[2], int(sys.argv[3]), sys.argv[4:], Path(folder))
    else:
        sys.exit(__doc__)
