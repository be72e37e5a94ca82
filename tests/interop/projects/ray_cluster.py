"""Two Ray nodes on loopback, until standard input ends. Prints the address."""

import sys

from ray._private.node import Node
from ray.cluster_utils import Cluster

# Even with the dashboard and usage statistics off, this process would probe the clouds' metadata addresses and report
# that it does not report. Nothing else needs it.
Node.start_api_server = lambda *_, **__: None

node = {
    "node_ip_address": "127.0.0.1",
    "num_cpus": 1,
    "resources": {"TPU": 0},  # Where it finds one, it asks Google's metadata address about it.
    "object_store_memory": 80 << 20,
    "include_log_monitor": False,
}
cluster = Cluster()
try:
    cluster.add_node(include_dashboard=False, no_monitor=True, **node)
    cluster.add_node(**node)
    print(cluster.address, flush=True)
    sys.stdin.read()
finally:
    cluster.shutdown()
