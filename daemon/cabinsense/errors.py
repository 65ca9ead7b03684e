"""Errors that are the input's fault. Their text is one line, written for the user."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class CabinsenseError(Exception):
    """The base of every error that the product raises on purpose."""


class AudioError(CabinsenseError, ValueError):
    """Samples, or a description of them, that cannot be scored."""


class BundleError(CabinsenseError):
    """A model bundle that is missing, damaged or too new."""


class SettingsError(CabinsenseError, ValueError):
    """A setting that is unknown or out of range."""


class Refusal(CabinsenseError):
    """What the protocol's `error` message says."""

    def __init__(self, code: str, text: str) -> None:
        super().__init__(text)
        self.code = code


def describe(error: ValidationError) -> str:
    """Pydantic's findings on one line, each with the key that it concerns."""
    findings = []
    for finding in error.errors():
        key = ".".join(map(str, finding["loc"]))
        text = "unknown key" if finding["type"] == "extra_forbidden" else finding["msg"]
        text = text.removeprefix("Value error, ")
        findings.append(f"{key}: {text}" if key else text)
    return "; ".join(findings)
