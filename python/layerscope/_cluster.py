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

from layerscope._errors import InputError
from layerscope._host import Host
from layerscope._metric import Metric
from layerscope._options import build_options
from layerscope._result import whole_result

# A lost worker costs the shards that it held, so they should be small; but each one loads the models again.
_SHARDS_PER_WORKER = 2
# So many that the first is empty, and running it only makes the plan.
_PLANNING_SHARD = f"1/{2**62}"


@dataclass(frozen=True)
class Job:
    options: str  # As JSON.
    callables: dict[str, Callable[..., Any]]
    metric: Metric | None
    folder: str  # The caller's temporary folder, which `options` and `plan` may name.
    files: dict[Path, bytes]  # Its content.
    plan: str  # As JSON.


def _run_shard(host: Host, options: dict[str, Any], shard: str, plan: Path) -> Path:
    """Returns the file of its totals."""
    output = host.scratch("shard")
    whole_result(host.run_with("inspect", options | {"shard": shard, "plan": str(plan), "output": str(output)}))
    return output / "shard.json"


def _moved(text: str, old: str | Path, new: str | Path) -> str:
    """JSON with one temporary folder in place of another."""
    return text.replace(json.dumps(str(old), ensure_ascii=False)[1:-1], json.dumps(str(new), ensure_ascii=False)[1:-1])


def _work(job: Job, shard: str) -> str:
    """Returns its totals, with paths that are valid for the caller."""
    with Host() as host:
        host.callables = job.callables
        host.metric = job.metric
        for name, content in job.files.items():
            (host.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (host.folder / name).write_bytes(content)
        plan = host.scratch("plan.json")
        plan.write_text(_moved(job.plan, job.folder, host.folder), encoding="utf-8")
        totals = _run_shard(host, json.loads(_moved(job.options, job.folder, host.folder)), shard, plan)
        return _moved(totals.read_text(encoding="utf-8"), host.folder, job.folder)


def _plan(host: Host, options: dict[str, Any]) -> tuple[Job, int]:
    """The job, and its number of samples."""
    files = {path.relative_to(host.folder): path.read_bytes() for path in host.folder.rglob("*") if path.is_file()}
    path = host.scratch("plan.json")
    _run_shard(host, options, _PLANNING_SHARD, path)
    plan = path.read_text(encoding="utf-8")
    job = Job(json.dumps(options, ensure_ascii=False), host.callables, host.metric, str(host.folder), files, plan)
    return job, json.loads(plan)["samples"]


def _keep(host: Host, totals: str) -> str:
    """Saves a worker's totals as a shard's folder."""
    folder = host.scratch("shard")
    folder.mkdir()
    (folder / "shard.json").write_text(totals, encoding="utf-8")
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
            folders.append(_keep(host, future.result()))
            host.progress.advance(1)
        host.progress.finish()
    finally:
        client.cancel(futures)
    return host.run("merge", {"shards": folders, "output": options["output"], "threads": options["threads"]})
