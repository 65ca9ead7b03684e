"""Tells a car's dialog system what overlapped a spoken command."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cabinsense.detector import Detector as Detector
    from cabinsense.errors import CabinsenseError as CabinsenseError
    from cabinsense.protocol.async_client import AsyncClient as AsyncClient
    from cabinsense.protocol.client import Client as Client
    from cabinsense.result import Result as Result
    from cabinsense.settings import DecisionSettings as DecisionSettings
    from cabinsense.settings import EventSettings as EventSettings
    from cabinsense.window import Window as Window

# Imported on first use, so that clients, `--help` and the capture child never pay for numba.
_HOMES = {
    "AsyncClient": "protocol.async_client",
    "Client": "protocol.client",
    "CabinsenseError": "errors",
    "DecisionSettings": "settings",
    "Detector": "detector",
    "EventSettings": "settings",
    "Result": "result",
    "Window": "window",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'cabinsense' has no attribute {name!r}")
    return getattr(import_module(f"cabinsense.{_HOMES[name]}"), name)
