import os
import subprocess

import redis

from harness import servers


def test_a_copy_installed_from_git_runs_a_cluster(tmp_path):
    """Installs the last commit, and not the working tree."""
    # With the workspace's target directory and flags, the dependencies are not compiled again.
    environment = os.environ | {"RUSTFLAGS": "--cfg tokio_unstable"}
    flags = ["--debug", "--locked", "--root", tmp_path, "--target-dir", servers.ROOT / "target"]
    install = ["cargo", "install", "--git", servers.ROOT.as_uri(), "seawall", *flags]
    # Cargo also puts the copy in the place of the working tree's binary, which other tests use.
    built = servers.ROOT / "target/debug/seawall"
    kept = built.rename(built.with_suffix(".kept"))
    try:
        subprocess.run(install, env=environment, check=True, timeout=900)
    finally:
        kept.replace(built)
    with (
        servers.cluster(shards=3, binary=tmp_path / "bin/seawall") as cluster,
        redis.Redis("127.0.0.1", cluster.proxy) as client,
    ):
        client.mset({"a": 1, "b": 2, "c": 3})
        assert client.mget("a", "b", "c") == [b"1", b"2", b"3"]
