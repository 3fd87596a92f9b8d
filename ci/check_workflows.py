"""Runs the shell steps of the nightly and gate workflows on the simulator, with a given wheel.

Usage: check_workflows.py WHEEL. Needs PyYAML and jq. Folders stand in for GitHub's artifacts.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import-untyped, unused-ignore]

WORKFLOWS = Path(__file__).resolve().parent / "workflows"
# Answers the two calls that the nightly workflow makes, from the folder of artifacts.
FAKE_GH = """#!/bin/sh
case $1 in
  api) cat "$ARTIFACTS/list.json" ;;
  run) cp -r "$ARTIFACTS/$3/$5" "$7" ;;
esac
"""


@dataclass
class Job:
    """What one job left: the exit code of its first failed step, its summary and its log."""

    status: int = 0
    summary: str = ""
    log: str = ""
    outputs: dict[str, str] = field(default_factory=dict)

    def should_run(self, condition: str | None) -> bool:
        if condition is None:
            return self.status == 0
        wanted = re.findall(r"steps\.(\S+) == '(\w+)'", condition)
        return all(self.outputs.get(name) == value for name, value in wanted)

    def expect(self, what: str, status: int, top: str, *words: str) -> None:
        """The summary must have `top` in its first lines, and the words anywhere."""
        if self.status != status or top not in "".join(self.summary.splitlines()[:3]):
            sys.exit(f"{self.log}\n{self.summary}\n{what}: exit {self.status}, wanted {status}")
        for word in words:
            if word not in self.summary:
                sys.exit(f"{self.summary}\n{what}: the summary lacks {word!r}")
        print(f"{what}: exit {status}", flush=True)


@dataclass
class Runner:
    work: Path
    wheel: Path
    # What each Install script added to the path. Installing is slow, so each runs once.
    installed: dict[str, str] = field(default_factory=dict)

    def job(self, workflow: str, name: str, run_id: int, **settings: str) -> Job:
        """Runs a job in a new folder. The settings replace the workflow's variables."""
        text = yaml.safe_load((WORKFLOWS / workflow).read_text())
        temp = Path(tempfile.mkdtemp(dir=self.work))
        folder, artifacts = temp / "workspace", self.work / "artifacts" / str(run_id)
        folder.mkdir()
        files = {f"GITHUB_{name}": temp / name for name in ["PATH", "OUTPUT", "STEP_SUMMARY"]}
        for file in files.values():
            file.touch()
        env = {name: str(file) for name, file in files.items()} | {
            "ARTIFACTS": str(artifacts.parent),
            "GITHUB_REF_NAME": "main",
            "GITHUB_RUN_ID": str(run_id),
            "NCCL_SOCKET_IFNAME": "lo",
            "RUNNER_TEMP": str(temp),
            "TARGET": "sim",
            "WHEEL": str(self.wheel),
        }
        job = Job()
        for step in text["jobs"][name]["steps"]:
            if not job.should_run(step.get("if")):
                continue
            if "uses" in step:
                inputs = json.dumps(step.get("with", {})).replace("${{ runner.temp }}", str(temp))
                inputs = inputs.replace("${{ matrix.shard }}", settings.get("SHARD", ""))
                use_action(step["uses"], json.loads(inputs), folder, artifacts)
                continue
            if step["run"] in self.installed:
                files["GITHUB_PATH"].write_text(self.installed[step["run"]])
                continue
            path = [*files["GITHUB_PATH"].read_text().split(), str(self.work), os.environ["PATH"]]
            ran = subprocess.run(
                ["bash", "-e", *(["-o", "pipefail"] if "shell" in step else []), "-c", step["run"]],
                cwd=folder,
                env=env | step.get("env", {}) | settings | {"PATH": ":".join(path)},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                check=False,
            )
            job.log += ran.stdout
            if step["name"] == "Install":
                self.installed[step["run"]] = files["GITHUB_PATH"].read_text()
            if not step.get("continue-on-error"):
                job.status = job.status or ran.returncode
            for line in files["GITHUB_OUTPUT"].read_text().splitlines():
                key, value = line.split("=", 1)
                job.outputs.setdefault(f"{step.get('id')}.outputs.{key}", value)
        job.summary = files["GITHUB_STEP_SUMMARY"].read_text()
        return job

    def night(self, run_id: int, variant: str, shards: list[int]) -> Job:
        """Runs these of two shards with the variant as the night's librccl, and then the report."""
        library = self.work / "librccl.so.1"
        shutil.copy(self.work / f"libs/ref-{variant}/lib/librccl.so.1", library)
        sweep = f"--exact null-to-named stream-switch --rccl {library}"
        for shard in shards:
            job = self.job("nightly.yml", "shard", run_id, SHARD=str(shard), SHARDS="2", SWEEP=sweep)
            if job.status != 0:
                sys.exit(f"{job.log}\nshard {shard} of run {run_id}: exit {job.status}")
        artifacts = self.work / "artifacts"
        listed = [
            {"expired": False, "workflow_run": {"id": int(path.parent.name), "head_branch": "main"}}
            for path in artifacts.glob("*/streamgate-baseline")
        ]
        (artifacts / "list.json").write_text(json.dumps({"artifacts": listed}))
        return self.job("nightly.yml", "report", run_id)


def use_action(action: str, inputs: dict[str, Any], folder: Path, artifacts: Path) -> None:
    if action.startswith("actions/upload-artifact"):
        source, stored = folder / inputs["path"], artifacts / inputs["name"]
        shutil.rmtree(stored, ignore_errors=True)
        if source.is_dir():
            shutil.copytree(source, stored)
        elif source.exists():
            stored.mkdir(parents=True)
            shutil.copy(source, stored)
    elif action.startswith("actions/download-artifact"):
        for stored in artifacts.glob(inputs["pattern"]):
            shutil.copytree(stored, folder / inputs["path"], dirs_exist_ok=True)


def check(runner: Runner) -> None:
    work = runner.work
    (work / "artifacts").mkdir()
    (work / "gh").write_text(FAKE_GH)
    (work / "gh").chmod(0o755)
    with zipfile.ZipFile(runner.wheel) as wheel:
        name = next(name for name in wheel.namelist() if name.endswith("scripts/streamgate"))
        binary = Path(wheel.extract(name, work))
    binary.chmod(0o755)
    subprocess.run([binary, "unpack", work / "libs"], check=True, stdout=subprocess.DEVNULL)

    runner.night(1, "safe", [1, 2]).expect("the first night", 0, "no earlier", "stream-switch")
    runner.night(2, "safe", [1]).expect("a missing shard", 125, " 1 lost", "Shard 2 of 2")
    runner.night(3, "safe", []).expect("no shard", 125, "Nothing ran")
    regression = " 1 newly failing"
    runner.night(4, "null-exempt", [1, 2]).expect("a regression", 1, regression, "librccl")
    runner.night(4, "null-exempt", []).expect("its second attempt", 1, regression)
    kept = sorted(path.parent.name for path in work.glob("artifacts/*/streamgate-baseline"))
    if kept != ["1", "4"]:
        sys.exit(f"the complete nights are 1 and 4, and these were kept: {kept}")

    policy = work / "policy.toml"
    policy.write_text('target = "sim"\nevidence = "simulated"\nrequire = ["null-to-named"]\n')
    runner.job("release-gate.yml", "gate", 5, POLICY=str(policy)).expect("a gate", 0, "", "PASS")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as temporary:
        check(Runner(Path(temporary), Path(sys.argv[1]).resolve(strict=True)))
