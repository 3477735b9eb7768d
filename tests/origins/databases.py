"""Starts PostgreSQL and MariaDB on loopback, and talks to them through their own command-line clients."""

import os
import shutil
import signal
import subprocess
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path

from harness.servers import free_ports, wait_until

PASSWORD = "s3cret-w0rd"
END = "end-of-answer"


class Database(ABC):
    """The database `shop`, which the user `app` may reach with or without TLS."""

    scheme: str
    account: str
    crash_signal: signal.Signals

    def __init__(self, directory: Path) -> None:
        self.directory, self.port = directory, free_ports(1)
        self.certificate, self.key = directory / "certificate.pem", directory / "key.pem"
        # Neither server runs as root.
        self.user = self.account if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(directory, self.user)
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=origin"
        uses = ("-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE")
        self.run(*request.split(), *uses, "-keyout", self.key, "-out", self.certificate)
        self.url = f"{self.scheme}://app:{PASSWORD}@127.0.0.1:{self.port}/shop"
        self.create()

    @abstractmethod
    def create(self) -> None: ...

    @abstractmethod
    def server(self) -> list[str]: ...

    @abstractmethod
    def client(self) -> list[str]: ...

    @abstractmethod
    def upsert(self, table: str, values: dict[str, str], also: str = "") -> str:
        """For a table whose key is `id`. `also` is one more assignment for a row that exists."""

    @abstractmethod
    def lose_log_position(self) -> None: ...

    def run(self, *command: object) -> None:
        words = list(map(str, command))
        done = subprocess.run(words, user=self.user, cwd=self.directory, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    def start(self) -> None:
        with (self.directory / "log").open("a") as log:
            self.process = subprocess.Popen(self.server(), user=self.user, cwd="/", stdout=log, stderr=log)
        wait_until(
            "the database answers",
            lambda: subprocess.run(self.client(), input=b"SELECT 1;", capture_output=True).returncode == 0,
        )
        self.session = Session(self)

    def crash(self) -> None:
        self.session.close()
        self.process.send_signal(self.crash_signal)
        self.process.wait()

    def sql(self, statements: str) -> list[list[str]]:
        return self.session.sql(statements)

    def number(self, query: str) -> int:
        return int(self.sql(query)[0][0])

    def table(self, name: str, columns: str, rows: str = "") -> None:
        self.sql(f"DROP TABLE IF EXISTS {name}; CREATE TABLE {name} ({columns})")
        if rows:
            self.sql(f"INSERT INTO {name} VALUES {rows}")


class Session:
    def __init__(self, database: Database) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            database.client(), stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, encoding="utf-8"
        )

    def sql(self, statements: str) -> list[list[str]]:
        assert self.process.stdin
        assert self.process.stdout
        print(f"{statements}; SELECT '{END}';", file=self.process.stdin, flush=True)
        rows: list[list[str]] = []
        while (line := self.process.stdout.readline()) != f"{END}\n":
            assert line, rows
            rows.append(line[:-1].split("\t"))
        return rows

    def close(self) -> None:
        with suppress(BrokenPipeError):
            self.process.communicate()


class Postgres(Database):
    scheme, account, crash_signal = "postgres", "postgres", signal.SIGQUIT
    next_query, sleep, binary, timestamp = "nextval('queries')", "pg_sleep", "bytea", "timestamp(6)"

    @property
    def programs(self) -> Path:
        return max(Path("/usr/lib/postgresql").glob("*/bin/postgres")).parent

    def create(self) -> None:
        logins = ("-U", "admin", "--auth-local=trust", "--auth-host=scram-sha-256")
        self.run(self.programs / "initdb", "-N", "-E", "UTF8", "--locale=C", *logins, "data")
        self.name = "postgres"
        self.start()
        self.sql(f"CREATE ROLE app LOGIN REPLICATION PASSWORD '{PASSWORD}'; CREATE DATABASE shop OWNER app")
        self.session.close()
        self.name = "shop"
        self.session = Session(self)
        self.sql("ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO app")
        self.sql("CREATE SEQUENCE queries; GRANT ALL ON queries TO app; CREATE PUBLICATION seawall")

    def server(self) -> list[str]:
        settings = (
            f"port={self.port} listen_addresses=127.0.0.1 unix_socket_directories={self.directory} fsync=off "
            f"wal_level=logical ssl=on ssl_cert_file={self.certificate} ssl_key_file={self.key} "
            "client_min_messages=warning max_connections=250"
        )
        return [
            f"{self.programs}/postgres",
            "-D",
            f"{self.directory}/data",
            *(f"--{s}" for s in settings.split()),
        ]

    def client(self) -> list[str]:
        address = f"host={self.directory} port={self.port} user=admin dbname={self.name} client_encoding=UTF8"
        return [f"{self.programs}/psql", "-XqAt", "-F", "\t", "-v", "ON_ERROR_STOP=1", address]

    def table(self, name: str, columns: str, rows: str = "") -> None:
        super().table(name, columns, rows)
        self.sql(f"ALTER PUBLICATION seawall ADD TABLE {name}")

    def upsert(self, table: str, values: dict[str, str], also: str = "") -> str:
        changes = ", ".join([f"{column} = excluded.{column}" for column in values] + [also] * bool(also))
        return f"{insert(table, values)} ON CONFLICT (id) DO UPDATE SET {changes}"

    def lose_log_position(self) -> None:
        wait_until(
            "no slot is in use", lambda: not self.sql("SELECT 1 FROM pg_replication_slots WHERE active")
        )
        self.sql("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")


class MariaDb(Database):
    scheme, account, crash_signal = "mysql", "mysql", signal.SIGKILL
    next_query, sleep, binary, timestamp = "nextval(queries)", "sleep", "blob", "datetime(6)"

    def create(self) -> None:
        logins = ("--auth-root-authentication-method=normal", "--skip-test-db", "--skip-name-resolve")
        self.run("mariadb-install-db", *self.server()[1:4], *logins)
        self.name = "mysql"
        self.start()
        self.sql(f"CREATE DATABASE shop; USE shop; CREATE USER app@'127.0.0.1' IDENTIFIED BY '{PASSWORD}'")
        self.sql("GRANT ALL ON shop.* TO app@'127.0.0.1'; GRANT REPLICATION SLAVE ON *.* TO app@'127.0.0.1'")
        self.sql("CREATE SEQUENCE queries")
        self.name = "shop"

    def server(self) -> list[str]:
        settings = (
            f"no-defaults datadir={self.directory}/data innodb-log-file-size=8M port={self.port} "
            f"bind-address=127.0.0.1 socket={self.directory}/socket skip-name-resolve max-connections=250 "
            "character-set-server=utf8mb4 innodb-flush-log-at-trx-commit=2 log-bin=log binlog-format=ROW "
            f"binlog-row-metadata=FULL ssl-cert={self.certificate} ssl-key={self.key}"
        )
        return ["mariadbd", *(f"--{setting}" for setting in settings.split())]

    def client(self) -> list[str]:
        options = f"--no-defaults -uroot -S {self.directory}/socket -nNBr --default-character-set=utf8mb4"
        return ["mariadb", *options.split(), self.name]

    def upsert(self, table: str, values: dict[str, str], also: str = "") -> str:
        changes = ", ".join([f"{column} = VALUES({column})" for column in values] + [also] * bool(also))
        return f"{insert(table, values)} ON DUPLICATE KEY UPDATE {changes}"

    def lose_log_position(self) -> None:
        def has_one_file() -> bool:
            self.sql(f"PURGE BINARY LOGS TO '{self.sql('SHOW MASTER STATUS')[0][0]}'")
            return len(self.sql("SHOW BINARY LOGS")) == 1

        self.sql("FLUSH BINARY LOGS")
        wait_until("the old files are gone", has_one_file)


def insert(table: str, values: dict[str, str]) -> str:
    return f"INSERT INTO {table} (id, {', '.join(values)}) VALUES (:id, {', '.join(values.values())})"
