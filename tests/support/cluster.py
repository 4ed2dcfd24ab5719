from distributed import LocalCluster


def loopback_cluster(workers):
    """A Dask cluster of worker processes that listens on this machine only."""
    scheduler = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    return LocalCluster(n_workers=workers, threads_per_worker=1, host="127.0.0.1", scheduler_kwargs=scheduler)
