"""Starting a Ray that talks to nobody else, or joining the user's."""

import logging
import os
import secrets
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

from upslope.core.cores import cores
from upslope.core.errors import InputError, import_extra

_ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AIR_NEW_OUTPUT": "0",  # the new one prints even when asked not to
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # the sweep keeps its own record
}
_SECRET = secrets.token_hex(32)  # one for the process, since Ray remembers the first that it sees
NO_PROBED_DEVICES = {"TPU": 0}
"""Ray asks Google's metadata server about any TPU that it finds."""


@contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """Ray, ready for work. One that the caller has started is used, and left running."""
    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, _ALWAYS))
        ray = import_extra("ray", "sweep")
        if ray.is_initialized() and address:
            raise InputError("Ray is already started in this process; leave address out.")
        if not ray.is_initialized():
            if address is None:
                stack.enter_context(kept_private())
            stack.callback(ray.shutdown)
            _start(ray, address)
        yield ray


def is_remote(address: str | None) -> bool:
    """Whether workers may be on other machines."""
    return address is not None or bool(import_extra("ray", "sweep").is_initialized())


@contextmanager
def kept_private() -> Iterator[None]:
    """A Ray node that starts inside this listens on loopback, and asks for a secret of its own.

    Its API server is not started at all. Even with the dashboard and usage reports off, that
    process asks the cloud metadata addresses where it is, and Ray has no option against it.
    """
    from ray._private import node, ray_constants

    variables = {
        ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN", _SECRET),
    }
    with (
        mock.patch.dict(os.environ, _ALWAYS | variables),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        mock.patch.object(node.Node, "start_api_server", lambda *_, **__: None),
    ):
        yield


def _start(ray: Any, address: str | None) -> None:
    from ray._private import ray_constants

    local = {"num_cpus": cores(), "include_dashboard": False, "resources": NO_PROBED_DEVICES}
    handler = signal.getsignal(signal.SIGTERM)
    try:
        # Under `uv run`, Ray would copy the whole working directory, and install it again.
        with mock.patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False):
            ray.init(
                address or "local",
                logging_level=logging.CRITICAL,
                log_to_driver=False,
                **{} if address else local,
            )
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        if address is None:
            raise
        raise InputError(f"Cannot join a Ray cluster at {address}: {error}") from error
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


def check_resources(ray: Any, resources: dict[str, float], address: str | None) -> None:
    """Tune would wait for ever. Only a cluster can grow to meet a request."""
    for name, wanted in resources.items():
        if address is None and wanted > (found := ray.cluster_resources().get(name, 0)):
            raise InputError(f"Each run asks for {wanted:g} {name}s, and there are {found:g}.")
