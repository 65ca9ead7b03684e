"""Labelled windows by number: a driver, road noise, perhaps events, and perhaps sounds that are no event."""

from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, model_validator

from cabinsense.settings import Settings
from cabinsense_tools.files.tables import Table
from cabinsense_tools.mixing.cabin import Cabin
from cabinsense_tools.mixing.profiles import PARKED, PROFILES, ProfileName
from cabinsense_tools.mixing.rendering import Mixture, render
from cabinsense_tools.mixing.scene import SceneBuilder, choose
from cabinsense_tools.mixing.signals import to_samples
from cabinsense_tools.mixing.sources import Sources


class MixSettings(Settings):
    seed: int = Field(default=0, ge=0)
    profile: ProfileName = "plain"
    cars: int | None = Field(default=None, ge=1, description="Without it, each window has a car of its own.")
    synthetic_clips: int = Field(default=200, ge=1, description="How many of each synthetic sound to make.")
    sound_font: Path | list[Path] = Field(default=[], description="General MIDI fonts, for rendered music.")

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, fields: Any) -> Any:
        """Recipes of version 0.2 chose the profile with two switches."""
        if not isinstance(fields, dict):
            return fields
        fields = dict(fields)
        for switch, profile in (("far_fetched", "strong_augmentation"), ("wide", "wide")):
            if isinstance(fields.get(switch), bool) and fields.pop(switch):
                fields.setdefault("profile", profile)
        return fields


class Mixer:
    def __init__(self, table: Table, settings: MixSettings) -> None:
        self.settings = settings
        fonts = settings.sound_font if isinstance(settings.sound_font, list) else [settings.sound_font]
        self.sources = Sources(table, settings.seed, settings.synthetic_clips, fonts)

    def mix(self, index: int, seconds: float | None = None, profile: ProfileName | None = None) -> Mixture:
        """Window number `index`, which is the same whenever and wherever it is mixed."""
        settings = self.settings
        chances = PROFILES[profile or settings.profile]
        rng = np.random.default_rng([settings.seed, index])
        car = index % settings.cars if settings.cars else index
        cabin = Cabin.draw(np.random.default_rng([settings.seed, car, 1]))
        length = to_samples(seconds or choose(rng, chances.seconds))
        if chances.parked and rng.random() < chances.parked:
            chances = PARKED
        scene = SceneBuilder(self.sources, chances, rng, length).build()
        return render(rng, scene, cabin, car, chances)
