"""The socket, and uvicorn on a thread, so that Ctrl-C need not wait for a slow request."""

import errno
import os
import socket
import threading
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

from whyfit._server.application import application
from whyfit._server.service import Service
from whyfit._settings import settings

_SECONDS_TO_FINISH = 2


def listening(host: str = "127.0.0.1", port: int = 0) -> socket.socket:
    """Port 0 is any free one."""
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise OSError(f"--host: {host!r} is no address. Give one such as 127.0.0.1.") from None
    family, kind, protocol, _, address = min(found, key=lambda one: one[0] != socket.AF_INET)
    # Only with the protocol named does asyncio turn off Nagle's delay of 40 ms.
    listener = socket.socket(family, kind, protocol)
    try:
        if os.name == "posix":  # on Windows it would let two servers share the port
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
        listener.listen()
    except OSError as error:
        listener.close()
        if error.errno == errno.EADDRINUSE:
            text = f"Port {port} is in use. Give another with --port, or --port 0 for any free one."
        else:
            text = f"Cannot listen on {host}, port {port}: {error.strerror}. See --host and --port."
        raise OSError(text) from None
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextmanager
def running(
    service: Service, token: str, listener: socket.socket | None = None, hosts: Collection[str] = ()
) -> Iterator[str]:
    """Serve for the length of the block, by default on a free port. Yields the address."""
    listener = listener or listening()
    # Nothing is logged: an address holds an identifier or the token, and a warning may hold a cell.
    with listener, warnings.catch_warnings(action="ignore"):
        warnings.showwarning = lambda *_, **__: None  # another thread may change the filters
        server = _server(application(service, token, [listener.getsockname()[0], *hosts]))

        def serve() -> None:
            with settings(progress=False):
                server.run([listener])

        thread = threading.Thread(target=serve, name="whyfit-server", daemon=True)
        thread.start()
        try:
            yield address_of(listener)
        finally:
            server.should_exit = True
            thread.join(_SECONDS_TO_FINISH)


def _server(app: ASGIApp) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="critical",
        access_log=False,
        proxy_headers=False,
        server_header=False,
    )
    config.load()  # here, so that a fault is raised before the link is printed
    return uvicorn.Server(config)
