"""Runs the partition functions on a Ray cluster. Only `train --ray` imports this.

Every task gets all that it needs from this process and keeps nothing, so Ray can run it again on
another node, and only this process ever writes to the store, the archive or the models.
"""

import logging
import pickle
import socket
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import polars as pl

from checkout_rec.errors import UserError
from checkout_rec_trainer import parallel

try:
    import ray
except ModuleNotFoundError:
    raise UserError("--ray needs Ray. In the repository: pip install '.[ray]'") from None

_PROTOCOL = 4  # later ones leave mapped arrays read-only, for which kernels would compile again
_RETRIES = 10
_CONNECT_SECONDS = 10


@dataclass
class Usage:
    tasks: int = 0
    task_seconds: float = 0.0  # of the workers' CPUs
    sent_bytes: int = 0
    returned_bytes: int = 0


class RayExecutor(Executor):
    def __init__(self) -> None:
        self.usage = Usage()
        # Spread, since each task holds a partition in memory.
        self._task: Any = ray.remote(max_retries=_RETRIES, scheduling_strategy="SPREAD")(_run)

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **_: Any) -> Future[Any]:
        # A lazy table names files that only this machine has.
        whole = [
            each.collect().lazy() if isinstance(each, pl.LazyFrame) else each for each in arguments
        ]
        call, result = pickle.dumps((function, whole), _PROTOCOL), Future[Any]()
        self.usage.tasks += 1
        self.usage.sent_bytes += len(call)
        result.set_running_or_notify_cancel()

        def finish(done: Future[tuple[bytes, float]]) -> None:
            try:
                answer, seconds = done.result()
                self.usage.task_seconds += seconds
                self.usage.returned_bytes += len(answer)
                result.set_result(pickle.loads(answer))
            except Exception as error:
                result.set_exception(error)

        self._task.remote(call, pl.__version__).future().add_done_callback(finish)
        return result


def _run(call: bytes, polars_version: str) -> tuple[bytes, float]:
    if pl.__version__ != polars_version:  # its hashes order the receipts
        raise UserError(f"A node has Polars {pl.__version__}, and this machine {polars_version}.")
    started = time.process_time()
    function, arguments = pickle.loads(call)
    return pickle.dumps(function(*arguments), _PROTOCOL), time.process_time() - started


@contextmanager
def ray_cluster(address: str) -> Iterator[Usage]:
    try:
        # Ray itself keeps trying a closed port for many minutes. "auto" has no port.
        if (head := urlsplit(address if "//" in address else f"//{address}")).port:
            socket.create_connection((head.hostname, head.port), _CONNECT_SECONDS).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError, ImportError) as error:
        raise UserError(f"Cannot reach Ray at {address}: {error}") from None
    try:
        executor, slots = RayExecutor(), int(ray.cluster_resources().get("CPU", 0))
        if not slots:
            raise UserError(f"The Ray cluster at {address} has no CPUs. Start a worker node.")
        # Ray prints that it has lost a node, which must not spoil --json.
        with parallel.running_on(executor, slots), redirect_stdout(sys.stderr):
            yield executor.usage
    except ray.exceptions.RayError as error:
        cause = str(getattr(error, "cause", error)).strip().splitlines()[-1:]
        raise UserError(
            f"Training on Ray failed: {''.join(cause)} Check that every node has this release "
            "and enough memory. No model was changed."
        ) from None
    finally:
        ray.shutdown()
