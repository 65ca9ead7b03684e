"""The daemon's configuration file."""

import re
import tomllib
from pathlib import Path
from typing import Self

from pydantic import Field, ValidationError

from cabinsense.errors import SettingsError, describe
from cabinsense.pipeline.channels import check_reference
from cabinsense.result import Seconds
from cabinsense.settings import DecisionSettings, Settings

MAX_TOML_CHARACTERS = 100_000
MAX_KEY_PARTS = 16  # tomllib's memory grows with the square of a dotted key's parts
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_OVERLONG_KEY = rf"(?:\.{_KEY_PART}){{{MAX_KEY_PARTS}}}"


class MicrophoneSettings(Settings):
    enabled: bool = True
    device: str | None = Field(default=None, description="Part of a name; without it, ALSA's default.")
    rate: int | None = Field(default=None, ge=8_000, le=384_000)
    channels: int | None = Field(default=None, ge=1, le=64)
    channel: int = Field(default=0, ge=0, le=63)
    reference_channel: int | None = Field(default=None, ge=0, le=63, description="Carries what the loudspeakers play.")
    pre_roll: Seconds = Field(default=0, ge=0, le=5)


class Config(DecisionSettings):
    model: str | None = None
    socket: Path | None = None
    max_window: Seconds = Field(default=60, ge=0.5, le=3600)
    max_connections: int = Field(default=64, ge=1, le=512)
    microphone: MicrophoneSettings = MicrophoneSettings()

    def overridden(self, **options: object) -> Self:
        """A copy in which the command line's options replace the file's. Options that are None were not given."""
        given = {name: value for name, value in options.items() if value is not None}
        microphone = {name: given.pop(name) for name in MicrophoneSettings.model_fields if name in given}
        settings = self.microphone.model_copy(update=microphone)
        check_reference(settings.channel, settings.reference_channel)
        return self.model_copy(update={**given, "microphone": settings})


def read_toml[SomeSettings: Settings](path: Path, kind: type[SomeSettings]) -> SomeSettings:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_TOML_CHARACTERS + 1)
        if len(text) > MAX_TOML_CHARACTERS:
            raise ValueError(f"it is over the limit of {MAX_TOML_CHARACTERS} characters")
        if re.search(_OVERLONG_KEY, text):
            raise ValueError(f"a dotted key is over the limit of {MAX_KEY_PARTS} parts")
        return kind.model_validate(tomllib.loads(text))
    except ValidationError as error:
        raise SettingsError(f"{path}: {describe(error)}") from error
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{path} cannot be read as TOML: {error}") from error


def read_config(path: Path | None) -> Config:
    """Paths in the file count from its folder, so that it means the same to every process."""
    if path is None:
        return Config()
    config = read_toml(path, Config)
    is_folder = config.model and "/" in config.model
    model = str(path.parent / config.model) if config.model and is_folder else config.model
    return config.model_copy(update={"model": model, "socket": config.socket and path.parent / config.socket})
