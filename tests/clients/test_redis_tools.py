import csv
import re
import subprocess

from harness.servers import redis_program, wait_until


def run(program, *arguments, stdin=""):
    command = [redis_program(program), *map(str, arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=60, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_redis_cli_follows_redirects(cluster):
    # These three keys belong to three shards.
    script = "SET a 1\nSET b 2\nSET c 3\nGET a\nGET b\nGET c\n"
    lines = run("redis-cli", "-c", "-p", cluster.redirect, stdin=script).splitlines()
    assert [line for line in lines if not line.startswith("-> Redirected")] == ["OK"] * 3 + ["1", "2", "3"]
    assert [run("redis-cli", "-p", primary, "DBSIZE") for primary, _ in cluster.shards()] == ["1\n"] * 3


def test_redis_cli_finds_the_cluster_sound(cluster):
    report = run("redis-cli", "--cluster", "check", f"127.0.0.1:{cluster.shards()[0][0]}")
    assert "All nodes agree about slots configuration" in report
    assert "All 16384 slots covered" in report
    assert report.count("1 additional replica(s)") == 3


def test_redis_benchmark_loads_every_shard(cluster):
    flags = ("--cluster", "-t", "get,set", "-n", 3000, "-c", 6, "-r", 1000, "--csv")
    report = run("redis-benchmark", "-p", cluster.shards()[0][0], *flags)
    rows = csv.reader(line for line in report.splitlines() if line.startswith('"'))
    assert [row[0] for row in rows] == ["test", "SET", "GET"]
    assert all(int(run("redis-cli", "-p", primary, "DBSIZE")) > 0 for primary, _ in cluster.shards())


def test_redis_cli_finds_the_biggest_keys(cluster):
    run("redis-cli", "-p", cluster.proxy, stdin="SETRANGE blob 99999 x\nSET small 1\nRPUSH jobs a b c\n")
    assert 'Biggest   list found "jobs" has 3 items' in run("redis-cli", "-p", cluster.proxy, "--bigkeys")
    assert 'Biggest string found "blob" has 100' in run("redis-cli", "-p", cluster.proxy, "--memkeys")


def test_redis_cli_finds_the_hottest_key(cluster):
    run("redis-cli", "-p", cluster.proxy, stdin="MSET hot 1 warm 1 cold 1\n" + "GET warm\n" * 20)
    load = [
        redis_program("redis-benchmark"),
        "-p",
        str(cluster.proxy),
        "-c",
        "1",
        "-P",
        "64",
        "-n",
        "9000000",
    ]
    with subprocess.Popen([*load, "GET", "hot"], stdout=subprocess.DEVNULL) as loading:
        try:
            first = re.compile(r'keys in the keyspace!\nhot key found with counter: \d{3}\tkeyname: "hot"')
            wait_until(
                "it is first", lambda: first.search(run("redis-cli", "-p", cluster.proxy, "--hotkeys"))
            )
        finally:
            loading.kill()
