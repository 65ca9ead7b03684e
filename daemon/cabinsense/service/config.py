"""The daemon's configuration file."""

import tomllib
from pathlib import Path
from typing import Self, TypeVar

from pydantic import Field, ValidationError

from cabinsense.errors import SettingsError, describe
from cabinsense.result import Seconds
from cabinsense.settings import DecisionSettings, Settings

SomeSettings = TypeVar("SomeSettings", bound=Settings)


class MicrophoneSettings(Settings):
    enabled: bool = True
    device: str | None = Field(default=None, description="Part of a name; without it, the system's default.")
    rate: int | None = Field(default=None, ge=4_000, le=384_000)
    channels: int | None = Field(default=None, ge=1, le=64)
    channel: int | None = Field(default=None, ge=0, le=63)
    pre_roll: Seconds = Field(default=0, ge=0, le=5)


class Config(DecisionSettings):
    model: str | None = None
    socket: Path | None = None
    max_window: Seconds = Field(default=60, ge=0.5, le=3600)
    max_connections: int = Field(default=64, ge=1, le=512)
    microphone: MicrophoneSettings = MicrophoneSettings()

    def overridden(self, **options: object) -> Self:
        """With the command line's options, the microphone's among them, in place of the file's. None is no option."""
        given = {name: value for name, value in options.items() if value is not None}
        microphone = {name: given.pop(name) for name in MicrophoneSettings.model_fields if name in given}
        return self.model_copy(update={**given, "microphone": self.microphone.model_copy(update=microphone)})


def read_toml(path: Path, kind: type[SomeSettings]) -> SomeSettings:
    try:
        return kind.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        raise SettingsError(f"{path}: {describe(error)}") from error
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{path} is not valid TOML: {error}") from error


def read_config(path: Path | None) -> Config:
    """Paths in the file count from its folder, so that it means the same to every process."""
    if path is None:
        return Config()
    config = read_toml(path, Config)
    is_folder = config.model and "/" in config.model
    model = str(path.parent / config.model) if config.model and is_folder else config.model
    return config.model_copy(update={"model": model, "socket": config.socket and path.parent / config.socket})
