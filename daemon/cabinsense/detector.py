"""The Python interface: a loaded bundle that opens windows."""

from pathlib import Path
from typing import Self, Unpack

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ValidationError

from cabinsense.bundle.manifest import RATE
from cabinsense.bundle.reading import Bundle, read_bundle
from cabinsense.errors import BundleError, SettingsError, describe
from cabinsense.kernels.machine_code import load_or_fall_back
from cabinsense.pipeline.decisions import Policy
from cabinsense.pipeline.scoring import Model
from cabinsense.result import Result, Span, WindowId
from cabinsense.settings import DecisionSettings, Target, WindowOptions, WindowSettings
from cabinsense.window import Window


class Detector:
    """Ready once it is made: its kernels are compiled and its bundle has scored a trial window."""

    def __init__(self, bundle: Bundle, settings: DecisionSettings | None = None) -> None:
        settings = settings or DecisionSettings()
        manifest = bundle.manifest
        self.bundle, self.name = bundle, manifest.name
        self._policy = Policy(manifest.targets, manifest.exclusive, settings.conjunction).changed(settings)
        self.causes = self._policy.causes  # everything that can be blamed, with the settings in force
        self._last_change = WindowSettings(), self._policy  # callers mostly repeat their options
        load_or_fall_back()  # first, so that a fault of the installation is not blamed on the bundle
        try:
            self.model = Model(manifest, bundle.files)
            trial = self.detect(np.sin(np.arange(RATE // 2) ** 2 / RATE) / 2)
        except Exception as error:  # onnxruntime's errors share no narrower base
            cause = " ".join(str(error).split())
            raise BundleError(f'the parts of the bundle "{self.name}" do not fit together: {cause}') from error
        if not np.isfinite([event.score for event in trial.events.values()]).all():
            raise BundleError(f'the bundle "{self.name}" gives scores that are not finite numbers')

    @classmethod
    def load(cls, model: str | Path | None = None, settings: DecisionSettings | None = None) -> Self:
        """`model` is a shipped bundle's name or a bundle's folder; without it, the default bundle."""
        return cls(read_bundle(model), settings)

    @property
    def targets(self) -> list[Target]:
        """What is scored, with the operating points in force."""
        return self._policy.targets

    def window(
        self,
        rate: int = RATE,
        *,
        channel: int | None = None,
        reference_channel: int | None = None,
        id: WindowId | None = None,
        **options: Unpack[WindowOptions],
    ) -> Window:
        """Open a window. The options are settings for it alone: language="de", events={"music": {"enabled": False}}.

        `reference_channel` carries what the car's loudspeakers play, which is then removed from the microphone's.
        """
        policy = self._policy
        if given := {name: value for name, value in options.items() if value is not None}:
            try:
                settings = WindowSettings.model_validate(given)
            except ValidationError as error:
                raise SettingsError(describe(error)) from error
            if reference_channel is not None:
                settings = settings.model_copy(update={"playback": None})
            last_settings, policy = self._last_change
            if settings != last_settings:
                policy = self._policy.changed(settings, settings.playback, settings.has_command)
                self._last_change = settings, policy
        return Window(self.model, policy, rate, channel, reference_channel, id)

    def detect(
        self,
        samples: ArrayLike,
        rate: int = RATE,
        *,
        channel: int | None = None,
        reference_channel: int | None = None,
        id: WindowId | None = None,
        speech: Span | None = None,
        **options: Unpack[WindowOptions],
    ) -> Result:
        """Score samples as one whole window."""
        window = self.window(rate, channel=channel, reference_channel=reference_channel, id=id, **options)
        window.push(samples)
        return window.finish(speech)
