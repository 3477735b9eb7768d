"""Follows docs/origins-tutorial.md, with other ports."""

import os
import re
import subprocess
from contextlib import ExitStack

import pytest

from databases import Postgres
from harness import servers


@pytest.mark.parametrize("database", [Postgres], indirect=True)
def test_each_step_prints_what_the_page_says(database, tmp_path):
    port, page = servers.free_ports(16), (servers.ROOT / "docs/origins-tutorial.md").read_text()
    page = page.replace("postgres://app:PASSWORD@127.0.0.1:5432/shop", database.url)
    page = re.sub(r"\b63(79|81)\b", lambda found: str(port + int(found[0]) - 6379), page)
    folders = (
        servers.SEAWALL.parent,
        os.path.dirname(servers.redis_program("redis-cli")),
        os.environ["PATH"],
    )
    environment, steps = {"PATH": ":".join(map(str, folders))}, 0
    database.sql("DROP PUBLICATION seawall")

    def shell(command):
        done = subprocess.run(
            ["bash", "-c", command], env=environment, cwd=tmp_path, capture_output=True, text=True
        )
        return re.sub(r" in [\d.]+ s", "", done.stdout + done.stderr).strip()

    with ExitStack() as stack:
        stack.callback(database.sql, "DROP PUBLICATION IF EXISTS seawall; CREATE PUBLICATION seawall")
        for language, text in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
            if language == "sql":
                (tmp_path / "shop.sql").write_text(text)
            elif language == "toml":
                (tmp_path / "rules.toml").write_text(text)
            for command, printed in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.MULTILINE):
                steps += 1
                if command.startswith("export "):
                    environment.update([command.removeprefix("export ").split("=", 1)])
                elif command.endswith(" &"):
                    words = (
                        "env",
                        *(f"{name}={value}" for name, value in environment.items()),
                        *command.split()[:-1],
                    )
                    output = stack.enter_context(servers.running(*words))
                    servers.wait_until(
                        "`up` is ready", lambda output=output: "ready" in output().splitlines()
                    )
                else:
                    assert shell(command) == re.sub(r" in [\d.]+ s", "", printed).strip(), command
    assert steps > 15
    assert database.sql("SELECT slot_name FROM pg_replication_slots") == []
