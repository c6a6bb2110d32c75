"""PostgreSQL and Redis for tests: shared ones that the environment names, and private ones to stop at will.

    TURNGATE_TEST_POSTGRES=postgresql://postgres@127.0.0.1:5432/postgres    a user who may create databases
    TURNGATE_TEST_REDIS=redis://127.0.0.1:6379                              tests empty its databases 1 to 15

A test skips without the server that it needs. `python -m tests.services COMMAND...` starts both for as long
as the command runs. To use a fixture, import it into a conftest.py.
"""

import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest
import redis
from sqlalchemy import make_url

from tests.harness import clean_env, free_port, until


def _named_by(variable):
    return os.environ.get(variable) or pytest.skip(f"{variable} is unset")


@contextmanager
def fresh_database(admin_url=None):
    """The URL of a new, empty database, by default on the shared server."""
    admin_url, name = admin_url or _named_by("TURNGATE_TEST_POSTGRES"), f"turngate_{secrets.token_hex(8)}"
    with psycopg.connect(admin_url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
    try:
        yield make_url(admin_url).set(database=name).render_as_string(hide_password=False)
    finally:
        with psycopg.connect(admin_url, autocommit=True) as admin:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def postgres_url():
    with fresh_database() as url:
        yield url


@pytest.fixture
def redis_url():
    """An empty database on the shared server. Each xdist worker has its own."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    url = f"{_named_by('TURNGATE_TEST_REDIS').rstrip('/')}/{worker % 15 + 1}"
    with redis.Redis.from_url(url) as client:
        client.flushdb()
    return url


class Server:
    """A child process on a loopback port. After `stop`, `start` brings it back at the same `url`."""

    def __init__(self, url, command, answers, log, user=None):
        self.url = url
        self._command, self._answers, self._log, self._user = command, answers, log, user
        self._process = None

    def start(self):
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                self._command, cwd=self._log.parent, env=clean_env(), stdout=log, stderr=log, user=self._user
            )
        until(self._ready, 60)

    def _ready(self):
        assert self._process.poll() is None, self._log.read_text()
        try:
            self._answers(self.url)
        except (psycopg.OperationalError, redis.ConnectionError):
            return False
        return True

    def stop(self):
        if self._process:
            self._process.send_signal(signal.SIGINT)  # PostgreSQL's "fast" shutdown, which drops its clients
            self._process.wait(60)

    @contextmanager
    def running(self):
        try:
            self.start()
            yield self
        finally:
            self.stop()


def _program(name):
    """Debian keeps PostgreSQL's programs off the PATH."""
    debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    return str(debian[-1]) if debian else shutil.which(name) or pytest.skip(f"{name} is not installed")


@contextmanager
def private_postgres():
    """A `Server`, whose `url` is both an empty database and an admin URL."""
    initdb, postgres, port = _program("initdb"), _program("postgres"), free_port()
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory(prefix="turngate-postgres-") as folder:
        if user:
            shutil.chown(folder, user)
        setup = [initdb, "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "-N"]
        subprocess.run(setup, cwd=folder, env=clean_env(), user=user, check=True, stdout=subprocess.DEVNULL)
        command = [postgres, "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", "", "-F", "-N", "300"]
        url, log = f"postgresql://postgres@127.0.0.1:{port}/postgres", Path(folder, "log")
        with Server(url, command, lambda url: psycopg.connect(url).close(), log, user).running() as server:
            yield server


@contextmanager
def private_redis():
    """A `Server`. It keeps nothing across a restart."""
    program, port = _program("redis-server"), free_port()

    def ping(url):
        with redis.Redis.from_url(url, retry=None) as client:
            client.ping()

    with tempfile.TemporaryDirectory(prefix="turngate-redis-") as folder:
        command = [program, "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
        with Server(f"redis://127.0.0.1:{port}", command, ping, Path(folder, "log")).running() as server:
            yield server


def _run_with_servers(command):
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that they are stopped then too
    with private_postgres() as database, private_redis() as cache:
        names = {"TURNGATE_TEST_POSTGRES": database.url, "TURNGATE_TEST_REDIS": cache.url}
        return subprocess.call(command, env=os.environ | names)


if __name__ == "__main__":
    sys.exit(_run_with_servers(sys.argv[1:]))
