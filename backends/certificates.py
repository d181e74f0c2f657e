"""The trusted certificates. OpenSSL is slow to read them, but can do so while the SDK loads."""

import contextlib
import importlib
import ssl
import threading

import httpx2

_loading: list[threading.Thread] = []
_loaded: list[ssl.SSLContext] = []


def start_loading() -> None:
    importlib.import_module("httpcore2")  # here, so that two threads never import at once
    _loading.append(threading.Thread(target=_load))
    _loading[-1].start()


def tls_context() -> ssl.SSLContext:
    while _loading:
        _loading.pop().join()
    return _loaded.pop() if _loaded else httpx2.create_ssl_context()


def _load() -> None:
    with contextlib.suppress(Exception):  # tls_context() meets it again, where it can be reported
        _loaded.append(httpx2.create_ssl_context())
