import os
import subprocess
from pathlib import Path


def test_debians_node_redis_on_a_cluster(cluster):
    command = ["node", Path(__file__).with_name("node_redis.js"), str(cluster.redirect)]
    environment = os.environ | {"NODE_PATH": "/usr/share/nodejs"}
    assert subprocess.check_output(command, env=environment, timeout=60) == b"done\n"
