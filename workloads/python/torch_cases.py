"""One rank of `torch-ddp` or `torch-streams`: PyTorch under its own profiler.

Usage: torch_cases.py JOB.json PROCESS. The rank reports through the same journal as a native one.
PyTorch decides which kernels an operator runs, so the launch record counts annotated ranges instead:
all GPU work issued inside one belongs to the stream that was current.
"""

from __future__ import annotations

import contextlib
import copy
import ctypes
import hashlib
import importlib
import json
import os
import sys
import traceback
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

GAVE_UP = 75
WARM_STEPS = 3  # DDP rebuilds its buckets in its second step
TRACED_STEPS = 3
BATCH = 32
STREAMS = 8
KEY_SYMBOLS = {
    "hip": ["hipInit", "hipStreamDestroy", "hipEventRecord", "hipModuleLaunchKernel"],
    "cuda": ["cuInit", "cuStreamDestroy_v2", "cuEventRecord", "cuLaunchKernel"],
    "nccl": [
        "ncclAllReduce",
        "ncclGroupStart",
        "ncclGroupEnd",
        "ncclGetUniqueId",
        "ncclCommInitRank",
        "ncclCommDestroy",
    ],
}
GPU_LIBRARIES = (
    "libamdhip64",
    "libhsa-runtime64",
    "librccl",
    "librocprofiler",
    "libroctracer",
    "libcuda",
    "libnccl",
    "libcupti",
)

torch: Any = None


class DlInfo(ctypes.Structure):
    _fields_ = [(name, ctypes.c_void_p) for name in ("file", "base", "symbol", "address")]


def bindings(symbols: list[str], files: list[str]) -> list[dict[str, Any]]:
    """Traces each symbol to its file, looking where PyTorch's own references are resolved."""
    scopes = [ctypes.CDLL(None)]
    for name in files:
        with contextlib.suppress(OSError):
            scopes.append(ctypes.CDLL(name, mode=os.RTLD_NOLOAD))
    found: dict[str, list[str]] = {}
    for symbol in symbols:
        function = next((getattr(scope, symbol) for scope in scopes if hasattr(scope, symbol)), None)
        info = DlInfo()
        if function and scopes[0].dladdr(function, ctypes.byref(info)):
            found.setdefault(os.path.realpath(os.fsdecode(ctypes.string_at(info.file))), []).append(symbol)
    return [{"path": path, "sha256": sha256(path), "symbols": names} for path, names in found.items()]


def sha256(path: str) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


class Rank:
    """One rank's job, journal and launch record."""

    def __init__(self, job_file: str, process: int) -> None:
        self.job = json.loads(Path(job_file).read_text())
        self.rank = process
        self.size: int = self.job["ranks"]
        self.scratch = Path(self.job["scratch"])
        self.running = False
        self.place = "starting"
        self.issued: Counter[tuple[str, str]] = Counter()

    def write(self, entry: object) -> None:
        with (self.scratch / f"{self.rank}.journal").open("a") as journal:
            journal.write(json.dumps(entry) + "\n")

    def at(self, place: str, stage: str = "Stack") -> None:
        """Saves the current step, which the harness reads after a crash or a hang."""
        self.place = place
        position = {"place": place, "running": self.running, "stage": stage}
        (self.scratch / f"{self.rank}.position").write_text(json.dumps(position) + "\n")

    def give_up(self, entry: object) -> NoReturn:
        """Journals why the rank cannot go on, and exits without running the exit handlers."""
        self.write(entry)
        sys.stderr.flush()
        os._exit(GAVE_UP)

    def report_libraries(self) -> None:
        api = self.job["api"]
        backend = [str(Path(torch.__file__).parent / "lib" / f"libtorch_{api}.so"), "libcuda.so.1"]
        lines = Path("/proc/self/maps").read_text().splitlines()
        files = {line[line.index("/") :] for line in lines if "/" in line}
        descriptors = {os.path.realpath(path) for path in Path("/proc/self/fd").iterdir()}
        version = torch.version.hip or torch.version.cuda
        self.write(
            {
                "Loaded": {
                    "runtime": bindings(KEY_SYMBOLS[api], backend),
                    "collectives": bindings(KEY_SYMBOLS["nccl"], backend),
                    "runtime_version": f"PyTorch {torch.__version__} for {api.upper()} {version}",
                    "devices": [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())],
                    "mapped": sorted(file for file in files if Path(file).name.startswith(GPU_LIBRARIES)),
                    "gpu_node_open": bool(descriptors & {"/dev/kfd", "/dev/nvidiactl", "/dev/dxg"}),
                }
            }
        )

    @contextlib.contextmanager
    def on(self, stream: str, kind: str = "range") -> Iterator[None]:
        """Annotates the enclosed work with its stream's name, and counts it for the launch record."""
        self.issued[stream, kind] += 1
        with torch.profiler.record_function(stream):
            yield

    @contextlib.contextmanager
    def traced(self) -> Iterator[None]:
        """Profiles the enclosed work, and then writes the trace and the launch record."""
        activities = [torch.profiler.ProfilerActivity.CPU, torch.profiler.ProfilerActivity.CUDA]
        torch.cuda.synchronize()
        self.issued.clear()
        with torch.profiler.profile(activities=activities) as profiler:
            yield
            torch.cuda.synchronize()
        self.at("writing the launch record and the trace")
        stem = Path(self.job["artifacts"]) / f"rank{self.rank}"
        profiler.export_chrome_trace(f"{stem}.trace.json")
        streams = [
            {"name": name, "default": name == "compute", "work": [{"kind": kind, "name": name, "count": count}]}
            for (name, kind), count in self.issued.items()
        ]
        record = {"schema": 1, "rank": self.rank, "world_size": self.size, "streams": streams}
        Path(f"{stem}.launches.json").write_text(json.dumps(record, indent=2))


def raw_batch(rank: int, step: int, width: int) -> Any:
    return torch.randn(BATCH, width, generator=torch.Generator().manual_seed(1000 * step + rank))


def ddp(rank: Rank, shape: dict[str, int]) -> str | None:
    """Trains a small network with DDP, and returns what is wrong with the last gradients, if anything."""
    width, distributed, steps = shape["width"], torch.distributed, WARM_STEPS + TRACED_STEPS
    rank.at("creating the process group")
    distributed.init_process_group(
        "nccl", init_method=(rank.scratch / "store").as_uri(), rank=rank.rank, world_size=rank.size
    )
    torch.manual_seed(0)
    host = torch.nn.Sequential(torch.nn.Linear(width, width), torch.nn.Softsign(), torch.nn.Linear(width, width))
    model = torch.nn.parallel.DistributedDataParallel(
        copy.deepcopy(host).cuda(), bucket_cap_mb=shape["bucket_bytes"] / 2**20
    )

    def average(_state: object, bucket: Any) -> Any:
        gradients = bucket.buffer().div_(rank.size)
        with rank.on("comm", "collective"):
            work = distributed.all_reduce(gradients, async_op=True)
        return work.get_future().then(lambda done: done.value()[0])

    # DDP refuses a hook whose annotations are not its own types.
    average.__annotations__ = {}
    model.register_comm_hook(None, average)
    optimiser, loader = torch.optim.SGD(model.parameters(), lr=0.01), torch.cuda.Stream()
    batches = [raw_batch(rank.rank, step, width).pin_memory() for step in range(steps)]
    kept = []

    def train(step: int) -> None:
        rank.at(f"training step {step}")
        with torch.cuda.stream(loader), rank.on("input"):
            kept.append(batches[step].cuda(non_blocking=True).mul_(0.5))
        torch.cuda.current_stream().wait_stream(loader)
        with rank.on("compute"):
            optimiser.zero_grad()
            model(kept[-1]).square().mean().backward()
            # Skip the last update, so that the host can compute the same gradients from these weights.
            if step + 1 < steps:
                optimiser.step()

    rank.running = True
    # Keep the backward pass on this thread. On autograd's own, it would be outside the annotation.
    with torch.autograd.set_multithreading_enabled(False):
        for step in range(WARM_STEPS):
            train(step)
        with rank.traced():
            for step in range(WARM_STEPS, steps):
                train(step)

    rank.at("checking the gradients", "OwnTime")
    host.load_state_dict(model.module.state_dict())
    host(torch.cat([raw_batch(peer, steps - 1, width) for peer in range(rank.size)]) * 0.5).square().mean().backward()
    pairs = zip(model.parameters(), host.parameters())
    errors = [float((ours.grad.cpu() - theirs.grad).norm() / theirs.grad.norm()) for ours, theirs in pairs]
    rank.at("destroying the process group")
    distributed.barrier()
    distributed.destroy_process_group()
    return (
        None
        if all(error < 0.01 for error in errors)
        else f"the gradients differ from the host's by {errors} of their norms"
    )


def streams(rank: Rank, _shape: dict[str, int]) -> str | None:
    """Issues copies and kernels on many streams, and returns what is wrong with the results, if anything."""
    by_name = {
        "compute": torch.cuda.current_stream(),
        **{f"s{number + 1}": torch.cuda.Stream() for number in range(STREAMS)},
    }
    sources = [torch.full((elements,), 7.0).pin_memory() for elements in (256, 1 << 18)]
    results: list[Any] = []

    def issue() -> None:
        for name, stream in by_name.items():
            with torch.cuda.stream(stream), rank.on(name):
                results.extend(source.cuda(non_blocking=True).mul_(2).add_(1) for source in sources)

    rank.running = True
    rank.at("issuing work on every stream")
    issue()
    with rank.traced():
        for _ in range(TRACED_STEPS):
            issue()
    return None if all(bool((result == 15).all()) for result in results) else "a stream's result is not 15"


def start(rank: Rank) -> None:
    global torch
    rank.at("importing PyTorch")
    try:
        torch = importlib.import_module("torch")
    except (ImportError, OSError) as error:
        absent = isinstance(error, ModuleNotFoundError) and error.name == "torch"
        too_old = "version `hip_" in str(error)
        kind = "Unavailable" if absent or too_old else "Doubt"
        rank.give_up({kind: f"{sys.executable} cannot import PyTorch: {error}"})
    if not getattr(torch.version, rank.job["api"], None):
        rank.give_up({"Unavailable": f"PyTorch {torch.__version__} in {sys.executable} is not for {rank.job['api']}"})
    named = os.environ.get("STREAMGATE_TORCH_HIP")
    if named and torch.version.hip and torch.version.hip.split(".")[0] != named:
        rank.give_up({"Unavailable": f"PyTorch is built for HIP {torch.version.hip}, and this stack has HIP {named}"})
    if not torch.cuda.is_available():
        rank.give_up({"Doubt": f"PyTorch {torch.__version__} cannot use this machine's GPU"})
    torch.cuda.set_device(int(os.environ.get("STREAMGATE_LOCAL_INDEX", rank.rank)) % torch.cuda.device_count())
    torch.cuda.synchronize()
    rank.report_libraries()


def main() -> None:
    rank = Rank(sys.argv[1], int(sys.argv[2]))
    case, shape = rank.job["workload"]["Torch"]
    try:
        start(rank)
        if "STREAMGATE_TORCH_PROBE" in os.environ:
            rank.write("Done")
            return
        wrong = {"Ddp": ddp, "Streams": streams}[case](rank, shape)
    except Exception as error:  # noqa: BLE001 - every error must reach the journal
        traceback.print_exc()
        detail = f"{type(error).__name__}: {str(error).strip()[:300]}, while {rank.place}"
        if "Duplicate GPU detected" in str(error):
            rank.give_up({"Unavailable": "the collective library refuses several ranks on one GPU"})
        is_stack_fault = rank.running and isinstance(error, RuntimeError) and "out of memory" not in str(error)
        rank.give_up({"Failure": ["crash", detail]} if is_stack_fault else {"Doubt": detail})
    rank.write(
        {"Mismatch": ["wrong-data", wrong]}
        if wrong
        else {"Note": f"PyTorch {torch.__version__} computed the right values"}
    )
    rank.write("Done")


if __name__ == "__main__":
    main()
