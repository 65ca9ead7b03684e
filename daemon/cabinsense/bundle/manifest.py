"""The description of a bundle, as `manifest.json` holds it."""

from typing import Annotated, Literal, Self

from pydantic import AliasChoices, Field, model_validator

from cabinsense.result import DRIVER, NOISE, OTHER
from cabinsense.settings import Prior, Settings, Target

FORMAT_VERSION = 2
RATE = 16_000

# The logits that a measuring encoder gives at each step: the driver is speaking; the window began in the middle of the
# command; and the command would be cut if the window ended here.
SPEECH_TRACKS = ("speaking", "cut_start", "cut_end")
CUT_START_STEPS = slice(4, 20)  # where that track means something
SHORTEST_WORD_STEPS = 5  # the mean of so many surest steps says whether anyone spoke

FileName = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]


class FeatureSettings(Settings):
    """How 16 kHz samples become frames. The defaults are the paper's."""

    kind: Literal["ffbe", "mfcc"] = "ffbe"
    frame_samples: int = Field(default=480, ge=64, le=4096)
    hop_samples: int = Field(default=160, ge=16)
    taper: Literal["hamming", "hann"] = "hamming"
    bands: int = Field(default=20, ge=2, le=256)
    low_hz: float = Field(default=0.0, ge=0)
    high_hz: float = Field(default=RATE / 2, le=RATE / 2)
    cepstra: int = Field(default=20, ge=1, description="How many coefficients MFCC keeps, c0 included.")
    contrast: bool = Field(default=False, description="Append each band's height above its noise floor.")
    energies: bool = Field(default=False, description="Put each band's log energy before all other values.")
    derivatives: int = Field(default=0, ge=0, le=2)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.hop_samples > self.frame_samples:
            raise ValueError("hop_samples must not exceed frame_samples")
        if self.low_hz >= self.high_hz:
            raise ValueError("low_hz must be below high_hz")
        if self.kind == "mfcc" and self.cepstra > self.bands:
            raise ValueError("cepstra must not exceed bands")
        return self

    @property
    def width(self) -> int:
        """Values in a frame."""
        static = (self.cepstra if self.kind == "mfcc" else self.bands) + self.bands * (self.contrast + self.energies)
        return static * (1 + self.derivatives)


class SpanSettings(Settings):
    """How an activity track becomes spans."""

    threshold: float = Field(default=0.0, description="The activity, a logit, above which an event sounds.")
    delay: float = Field(default=0.0, ge=0, description="Seconds by which the track lags the sound.")
    # A causal encoder stays faintly active for a while after a clear event, which would lengthen the span.
    fade: float = Field(default=0.2, ge=0, lt=1, description="An event has ended below this share of its peak so far.")
    bridge: float = Field(default=0.6, ge=0, description="Gaps of up to this many seconds are closed.")


class SpeechThresholds(Settings):
    """The probabilities on a measuring encoder's SPEECH_TRACKS above which each counts as true."""

    speech_threshold: Prior = 0.5
    cut_start_threshold: Prior = 0.5
    cut_end_threshold: Prior = 0.5


class MeasurementSettings(SpeechThresholds):
    sources: list[str] = Field(description="Whose power each column gives; `driver`, `noise` and `other` among them.")
    event_sources: dict[str, str] = Field(description="The source that holds each event's energy.")
    delay: float = Field(ge=0, description="Seconds by which the measurements lag the sound.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if missing := {DRIVER, NOISE, OTHER, *self.event_sources.values()} - set(self.sources):
            raise ValueError(f"sources lacks {', '.join(sorted(missing))}")
        return self


class EncoderSettings(Settings):
    graph: FileName
    stride: int = Field(ge=1, description="Frames for each step of the encoder.")
    activity: list[str] = Field(description="The event that each column of the activity track follows.")
    spans: SpanSettings = SpanSettings()
    measurement: MeasurementSettings | None = None


class StatisticsSettings(Settings):
    """Accumulate GMM statistics; the head gets their supervector."""

    kind: Literal["statistics"] = "statistics"
    relevance: float = Field(ge=0)
    kl_scaling: bool = Field(default=True, description="Scale each Gaussian's part by its weight's root.")
    occupancy: bool = Field(default=False, description="Append N / (N + relevance) of each Gaussian.")


class LikelihoodRatioSettings(Settings):
    """Accumulate log-likelihoods; the head gets each later mixture's mean ratio to the first."""

    kind: Literal["likelihood_ratio"] = "likelihood_ratio"


AccumulatorSettings = Annotated[StatisticsSettings | LikelihoodRatioSettings, Field(discriminator="kind")]


class BranchSettings(Settings):
    features: FeatureSettings
    encoder: EncoderSettings | None = None
    accumulator: AccumulatorSettings
    gaussians: FileName
    head: FileName


class Calibration(Settings):
    """scores = matrix @ outputs + offset, where outputs are those of all heads, in the branches' order."""

    matrix: list[list[float]]
    offset: list[float]


class CalibrationSettings(Settings):
    """How the calibration was fitted, and will be when it is fitted again."""

    cross_target_scale: float = Field(
        default=0.25,
        gt=0,
        validation_alias=AliasChoices("cross_target_scale", "freedom"),  # its name in recipes of version 0.2
        description="How heavily a score may weigh the other targets' margins.",
    )
    no_event_weight: float = Field(default=1, gt=0, description="As a rival of each event; the others have 1.")


class Manifest(Settings):
    format: Literal[1, 2] = 2
    name: str = Field(min_length=1)
    targets: list[Target] = Field(min_length=1)
    exclusive: bool = Field(default=False, description="Exactly one target is true of any window.")
    branches: list[BranchSettings] = Field(min_length=1, max_length=64)
    calibration: Calibration
    calibration_settings: CalibrationSettings = CalibrationSettings()
    early_margin: float = Field(default=4.0, ge=0, description="Added to thresholds before the release.")
    speakers: list[str] = Field(default=[], description="The people heard in training.")
    checksums: dict[FileName, str] = Field(default={}, description="SHA-256 of each array file and graph.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        count = len(self.targets)
        if len({target.name for target in self.targets}) != count:
            raise ValueError("a target is listed twice")
        matrix, offset = self.calibration.matrix, self.calibration.offset
        if len(matrix) != count or len(offset) != count or len(set(map(len, matrix))) != 1:
            raise ValueError(f"the calibration needs {count} rows of one length, one for each target")
        return self

    @property
    def file_names(self) -> list[str]:
        names = [name for branch in self.branches for name in (branch.gaussians, branch.head)]
        return names + [branch.encoder.graph for branch in self.branches if branch.encoder]
