"""Where the work runs: threads, local processes, a running scheduler or SLURM.

`distributed` is imported only when a cluster is asked for, as it is slow to load.
"""

from mvmc_dask.clusters.checks import check_workers, worker_memory
from mvmc_dask.clusters.connecting import check_cluster, connect
from mvmc_dask.clusters.settings import ClusterSettings

__all__ = ["ClusterSettings", "check_cluster", "check_workers", "connect", "worker_memory"]
