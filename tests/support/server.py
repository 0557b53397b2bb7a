"""Runs checkout-rec as its users do: real commands, real worker processes, HTTP on loopback."""

import asyncio
import re
import shutil
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from datetime import UTC, datetime
from functools import cache
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

import httpx
import orjson
import psutil
import pytest
from filelock import FileLock
from prometheus_client.parser import text_string_to_metric_families
from typer.testing import CliRunner

from checkout_rec.cli.main import build_program
from checkout_rec.settings import Settings
from checkout_rec.stores.connect import open_store
from checkout_rec.stores.model_store import ModelStore
from tests.support.redis_server import RedisServer, wait_until

PROGRAM = str(Path(sys.executable).with_name("checkout-rec"))
ADMIN_KEY = "an-admin-key-for-tests"
RULES_SECONDS = 0.3  # for an edit to reach the other workers
START_SECONDS = 300  # the first start compiles the kernels


class Server:
    def __init__(self, process, url, log):
        self.process, self.url, self.log = process, url, log
        self.client = self.client_with(ADMIN_KEY)

    def client_with(self, key, **options):
        headers = {"Authorization": f"Bearer {key}"}
        return httpx.Client(
            base_url=self.url, headers=headers, timeout=60, verify=False, trust_env=False, **options
        )

    def call(self, method, path, body=None, **params):
        """The JSON of a call that must succeed."""
        response = self.client.request(method, path, json=body, params=params)
        assert response.is_success, response.text
        return response.json()

    def ask(self, **question):
        return self.call("POST", "/v1/recommendations", question)

    def offers(self, **question):
        return [offer["item_id"] for offer in self.ask(**question)["items"]]

    def checkout(self, receipt_id, items, n=0, **fields):
        return self.call("POST", "/v1/checkouts", checkout_of(receipt_id, items, **fields), n=n)

    def get_raw(self, path):
        """The status and JSON for a path that is longer than httpx allows."""
        with closing(HTTPConnection(self.url.removeprefix("http://"), timeout=60)) as connection:
            connection.request("GET", path, headers={"Authorization": f"Bearer {ADMIN_KEY}"})
            response = connection.getresponse()
            return response.status, orjson.loads(response.read())

    def flood(self, paths, tills=16):
        """Counts the statuses of many GET requests, at a small part of httpx's cost."""
        statuses, paths, url = Counter(), iter(paths), self.client.base_url
        headers = f"host: x\r\nauthorization: Bearer {ADMIN_KEY}\r\n"

        async def till():
            reader, writer = await asyncio.open_connection(url.host, url.port)
            with closing(writer):
                for path in paths:
                    writer.write(f"GET {path} HTTP/1.1\r\n{headers}\r\n".encode())
                    head = await reader.readuntil(b"\r\n\r\n")
                    await reader.readexactly(int(re.search(rb"length: (\d+)", head)[1]))
                    statuses[int(head.split()[1])] += 1

        async def all_tills():
            await asyncio.gather(*(till() for _ in range(tills)))

        asyncio.run(all_tills())
        return statuses

    def metrics(self):
        """{'name{label=value}': value}, without the prefix. Each call makes a new connection."""
        text = self.client.get("/metrics", headers={"Connection": "close"}).text
        values = {}
        for family in text_string_to_metric_families(text):
            for sample in family.samples:
                labels = "".join(f"{{{name}={value}}}" for name, value in sample.labels.items())
                values[sample.name.removeprefix("checkout_rec_") + labels] = sample.value
        return values

    def workers(self):
        found = []
        for child in self.process.children():
            with suppress(psutil.Error):
                found += [child] * ("--multiprocessing-fork" in child.cmdline())
        return found

    def on_every_worker(self, check):
        """Waits until `check(client)` holds on many new connections in a row."""
        fresh = self.client_with(ADMIN_KEY, limits=httpx.Limits(max_keepalive_connections=0))
        with fresh:
            wait_until(lambda: all(check(fresh) for _ in range(12)))

    def wait_for_model(self, version):
        workers = len(self.workers())
        name = f"model_info{{version={version}}}"
        wait_until(lambda: self.metrics().get(name) == workers, START_SECONDS)

    def kill(self):
        """kill -9 of the parent and its workers."""
        with suppress(psutil.NoSuchProcess):
            for process in [self.process, *self.process.children()]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        self.process.wait()


def checkout_of(receipt_id, items, **fields):
    lines = [item if isinstance(item, dict) else {"item_id": item} for item in items]
    return {"receipt_id": receipt_id, "lines": lines, **fields}


class Installation:
    def __init__(self, home, redis_url=None, **settings):
        self.key, settings = ADMIN_KEY, {"train_at": "off"} | settings
        self.settings = Settings(home=home, redis_url=redis_url, admin_key=ADMIN_KEY, **settings)
        self.env = self.settings.as_environment()
        self.models = ModelStore(self.settings)

    @classmethod
    def copy_of(cls, trained_home, folder, redis_url=None):
        """The trained shop in `folder`/home, moved to Redis if one is given."""
        shutil.copytree(trained_home, folder / "home")
        installation = cls(folder / "home", redis_url)
        if redis_url:
            installation.invoke("rebuild")
        return installation

    def run(self, *arguments, status=0):
        command = [PROGRAM, *map(str, arguments)]
        done = subprocess.run(command, env=self.env, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stderr
        return done

    def invoke(self, *arguments):
        """Runs a command in this process, which saves its imports, and gives what it printed."""
        words = list(map(str, arguments))
        done = CliRunner().invoke(build_program(), words, env=self.env, catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.stdout

    def on_store(self, use):
        """Awaits `use(store)`."""

        async def run():
            async with open_store(self.settings, patient=True) as store:
                return await use(store)

        with ThreadPoolExecutor(1) as thread:  # a browser test's own has an event loop already
            return thread.submit(asyncio.run, run()).result()

    def start(self, *options, workers=1, port=0):
        """A server that is ready. All that it prints goes to the file `server.log`."""
        log = self.settings.home.with_name(f"{self.settings.home.name}-serve.log")
        command = [PROGRAM, "serve", *map(str, ("--port", port, "--workers", workers, *options))]
        with log.open("w") as output:
            process = psutil.Popen(command, env=self.env, stdout=output, stderr=output)

        def address():
            assert process.poll() is None, log.read_text()
            return log.read_text().partition("Serving on ")[2].partition("\n")[0]

        try:
            return Server(process, wait_until(address, START_SECONDS), log)
        except BaseException:
            with suppress(psutil.NoSuchProcess):
                process.kill()
            raise

    @contextmanager
    def serving(self, *options, workers=1, port=0):
        server = self.start(*options, workers=workers, port=port)
        try:
            yield server
        finally:
            server.client.close()
            server.kill()
            print(server.log.read_text())


def train_shop(folder):
    """Gives the home of a small synthetic shop, imported and trained."""
    from checkout_rec_trainer.simulator.shop import simulate

    installation = Installation(folder / "home")
    if installation.models.current().version is None:
        folder.mkdir(exist_ok=True)
        # A fixed time of day and one thread make the model the same in every run.
        midnight = datetime.now(UTC).replace(hour=0, minute=0, second=0)
        simulate(customers=80, days=120, end=midnight).write_csv(folder / "export.csv")
        installation.invoke("import", folder / "export.csv")
        installation.invoke("train", "--threads", 1)
    return installation.settings.home


@pytest.fixture(scope="session")
def trained_home(tmp_path_factory, request):
    """Trained once a run, also under xdist. Work on an `Installation.copy_of` it."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if hasattr(request.config, "workerinput") else base) / "trained"
    with FileLock(f"{folder}.lock"):
        return train_shop(folder)


class RunningShop(NamedTuple):
    installation: Installation
    server: Server
    redis: RedisServer | None


def redis_if(kind, folder):
    """A context that gives a Redis server for the kind "redis", and None for "sqlite"."""
    return RedisServer(folder / "redis") if kind == "redis" else nullcontext()


@pytest.fixture(scope="session")
def start_shop(trained_home, tmp_path_factory):
    """Once for each store. A fixture with parameters would start anew for every file."""

    @cache
    def start(kind):
        folder = tmp_path_factory.mktemp("running")
        redis = stack.enter_context(redis_if(kind, folder))
        installation = Installation.copy_of(trained_home, folder, redis and redis.url)
        return RunningShop(
            installation, stack.enter_context(installation.serving(workers=2)), redis
        )

    with ExitStack() as stack:
        yield start


@pytest.fixture(scope="module", params=["sqlite", "redis"])
def running_shop(request, start_shop):
    """The trained shop on two workers. Tests share it, so they put back what they change."""
    yield (shop := start_shop(request.param))
    assert shop.server.metrics()["errors_total"] == 0


@pytest.fixture
def shop_server(running_shop):
    """The running shop's server, whose rules are put back afterwards."""
    server = running_shop.server
    rules = server.client.get("/v1/rules")
    yield server
    if server.client.get("/v1/rules").headers["etag"] != rules.headers["etag"]:
        server.call("PUT", "/v1/rules", rules.json())
        time.sleep(RULES_SECONDS)
