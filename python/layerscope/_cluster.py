"""Spreads the shards of one `inspect` over a Dask cluster.

The plan, the shards' totals and whatever the user gave in memory travel through Dask, so the machines need to share
only the paths that the user named.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from layerscope._host import Host
from layerscope._options import build_options
from layerscope.errors import InputError
from layerscope.result import whole_result

# A lost worker costs the shards that it held, so they should be small; but each one loads the models again.
_SHARDS_PER_WORKER = 2
# So many that the first is empty, and running it only makes the plan.
_PLANNING_SHARD = f"1/{2**62}"


@dataclass(frozen=True)
class Job:
    options: str  # As JSON.
    callables: dict[str, Callable[..., Any]]
    folder: str  # The caller's temporary folder, which `options` may name.
    files: dict[Path, bytes]  # Its content.
    plan: Path  # Among `files`.


def _run_shard(host: Host, options: dict[str, Any], shard: str, plan: Path) -> Path:
    """Returns the file of its totals."""
    output = host.scratch("shard")
    whole_result(host.run_with("inspect", options | {"shard": shard, "plan": str(plan), "output": str(output)}))
    return output / "shard.json"


def _work(job: Job, shard: str) -> str:
    with Host() as host:
        host.callables = job.callables
        for name, content in job.files.items():
            (host.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (host.folder / name).write_bytes(content)
        options = json.loads(job.options.replace(json.dumps(job.folder)[1:-1], json.dumps(str(host.folder))[1:-1]))
        return _run_shard(host, options, shard, host.folder / job.plan).read_text(encoding="utf-8")


def _plan(host: Host, options: dict[str, Any]) -> tuple[Job, int]:
    """The job, and its number of samples."""
    plan = host.scratch("plan.json")
    paths = [plan, *(path for path in host.folder.rglob("*") if path.is_file())]
    _run_shard(host, options, _PLANNING_SHARD, plan)
    files = {path.relative_to(host.folder): path.read_bytes() for path in paths}
    job = Job(json.dumps(options), host.callables, str(host.folder), files, plan.relative_to(host.folder))
    return job, json.loads(plan.read_bytes())["samples"]


def _keep(host: Host, totals: str, options: dict[str, Any]) -> str:
    """Saves a worker's totals as a shard of our own options, whose paths are valid here."""
    folder = host.scratch("shard")
    folder.mkdir()
    (folder / "shard.json").write_text(json.dumps(json.loads(totals) | {"options": options}), encoding="utf-8")
    return str(folder)


def inspect_on_cluster(client: Any, host: Host, keywords: dict[str, Any]) -> str:
    from distributed import as_completed

    options = build_options("inspect", keywords)
    if options["shard"] or options["plan"]:
        raise InputError("client= makes its own shards and plan; drop shard= and plan=")
    job, samples = _plan(host, options)
    count = min(samples, _SHARDS_PER_WORKER * max(len(client.nthreads()), 1))
    # The scheduler keeps a task's arguments, unlike scattered data, when a worker dies.
    shared = client.submit(lambda: job, pure=False)
    futures = [client.submit(_work, shared, f"{number}/{count}", pure=False) for number in range(1, count + 1)]
    try:
        folders = []
        host.progress.start("Comparing on the cluster", count)
        for future in as_completed(futures, loop=client.loop):  # type: ignore[no-untyped-call]
            folders.append(_keep(host, future.result(), options))
            host.progress.advance(1)
        host.progress.finish()
    finally:
        client.cancel(futures)
    return host.run("merge", {"shards": folders, "output": options["output"], "threads": options["threads"]})
