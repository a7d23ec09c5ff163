"""A temporary PostgreSQL server on the loopback interface."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

# Debian does not put the server binaries on PATH.
INITDB_PATH = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None) or shutil.which("initdb")
# PostgreSQL does not run as root.
_SERVER_USER = "nobody" if os.name == "posix" and os.geteuid() == 0 else None


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server_socket:
        return server_socket.getsockname()[1]


class PostgresServer:
    """A new database cluster in `directory`. `url` includes the superuser's password."""

    def __init__(self, directory):
        self.directory = directory
        self.port = find_free_port()
        self.password = secrets.token_hex(12)
        self.url = f"postgresql://troth:{self.password}@127.0.0.1:{self.port}/postgres"
        (directory / "password").write_text(self.password)
        if _SERVER_USER:
            for path in (directory, directory / "password"):
                shutil.chown(path, _SERVER_USER)
        options = "--username=troth --pwfile=password --auth=scram-sha-256 --encoding=UTF8 --no-locale"
        self._run_program("initdb", "--no-sync", *options.split())

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -c unix_socket_directories="
        self._run_program("pg_ctl", "start", "--wait", "--log=log", f"--options={options}")

    def stop(self):
        self._run_program("pg_ctl", "stop", "--wait", "--mode=immediate")

    def _run_program(self, program, *arguments):
        command = [Path(INITDB_PATH).with_name(program), "--pgdata=data", *arguments]
        subprocess.run(command, cwd=self.directory, user=_SERVER_USER, check=True, stdout=subprocess.DEVNULL)


@contextmanager
def run_postgres_server():
    """Yield a running `PostgresServer`. On exit, stop it and delete its data."""
    with tempfile.TemporaryDirectory(prefix="troth-postgres-") as directory:
        server = PostgresServer(Path(directory))
        server.start()
        try:
            yield server
        finally:
            server.stop()
