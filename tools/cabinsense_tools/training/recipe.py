"""A recipe: everything that decides how a bundle is trained, as a TOML file."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, model_validator

from cabinsense.bundle.manifest import CalibrationSettings, FeatureSettings, SpanSettings, SpeechThresholds
from cabinsense.bundle.reading import SHIPPED
from cabinsense.errors import SettingsError
from cabinsense.service.config import read_toml
from cabinsense.settings import Prior, Settings
from cabinsense_tools.mixing.mixer import MixSettings
from cabinsense_tools.mixing.profiles import ProfileName

RECIPES = SHIPPED / "recipes"
MAP_BANDS = 32  # after the encoder's first layer


class Schedule(Settings):
    rounds: int = Field(ge=1, description="Each round mixes new windows, and ends with a checkpoint.")
    batches: int = Field(default=128, ge=1, description="New batches in a round.")
    passes: int = Field(default=3, ge=1, description="How often each batch is used.")
    pass_gap: int = Field(default=5, ge=1, description="Rounds from one use of a batch to the next.")
    batch_seconds: float = Field(default=128, ge=30)
    learning_rate: float = Field(default=0.0035, gt=0)
    bfloat16: bool = Field(default=False, description="Used only on processors that have it.")
    averaged_rounds: list[NonNegativeInt] = Field(default=[], description="Ends with their mean; 0 is the start.")

    @model_validator(mode="after")
    def _check_averaged(self) -> Self:
        if max(self.averaged_rounds, default=0) > self.total_rounds:
            raise ValueError(f"averaged_rounds must lie among the {self.total_rounds} rounds")
        return self

    @property
    def total_rounds(self) -> int:
        return self.rounds


class TeacherRecipe(Schedule):
    model: str = Field(default="openai/whisper-tiny", description="A Whisper model on the hub, or its folder.")
    passes: int = Field(default=1, ge=1)
    batch_seconds: float = Field(default=40, ge=30)
    learning_rate: float = Field(default=0.00008, gt=0)
    taught_rounds: int | None = Field(default=None, ge=1, description="Of the encoder's finishing rounds; else all.")


class EncoderRecipe(Schedule):
    start: str | None = Field(default=None, description="A bundle whose encoder this one starts from.")
    channels: tuple[int, int] = (32, 48)
    width: int = Field(default=128, ge=1)
    dilations: list[int] = [1, 2, 4, 8, 16]
    outputs: int = Field(default=32, ge=1)
    finishing_rounds: int = Field(default=0, ge=0, description="Last rounds, with the finishing profile and teacher.")
    weight_decay: float = Field(default=0.04, ge=0)
    loss_weights: dict[str, NonNegativeFloat] = Field(default={}, description="In place of those in losses.py.")
    spans: SpanSettings = SpanSettings()

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, fields: Any) -> Any:
        """Recipes of version 0.2 had a key for each of two losses."""
        if not isinstance(fields, dict):
            return fields
        fields = dict(fields)
        renamed = {"share_weight": "shares", "other_weight": "unnamed"}
        return {"loss_weights": {loss: fields.pop(key) for key, loss in renamed.items() if key in fields}} | fields

    @property
    def total_rounds(self) -> int:
        return self.rounds + self.finishing_rounds


class RefinementRecipe(Schedule):
    """Further rounds from the encoder's averaged weights, with dropout, and with its batch norms held."""

    profile: ProfileName = "finishing"
    emphasis: dict[str, NonNegativeFloat] = Field(default={}, description="An event's weight in the losses; else 1.")
    dropout: float = Field(default=0.05, ge=0, lt=1, description="After each dense layer.")
    supervector_dropout: float = Field(default=0.1, ge=0, lt=1)


class BackEndRecipe(Settings):
    kind: Literal["svm", "ubm"] = "svm"
    gaussians: int = Field(default=128, ge=1)
    relevance: float = Field(default=16.0, ge=0)
    svm_c: float = Field(default=1.0, gt=0, description="For supervectors scaled to a mean square length of one.")
    rivals: bool = Field(default=False, description="Let calibration weigh each target's strongest rival event.")
    unnamed: bool = Field(default=False, description="Let it weigh the encoder's margin for a sound with no name.")
    blend: bool = Field(default=False, description="Average the SVMs with the encoder's own classifier.")
    normalisation: Literal["none", "rank", "polynomial_rank"] = "none"
    nuisance: list[str] = Field(default=[], description="Columns of the key whose effect is projected away.")
    nuisance_rank: int = Field(default=16, ge=1, description="Directions removed for each such column.")


class Recipe(Settings):
    name: str = Field(min_length=1)
    seed: int = Field(default=0, ge=0)
    exclusive: bool = False
    prior: Prior = Field(default=0.1, description="The bundle's default prior for every event.")
    early_margin: float = Field(default=4.0, ge=0)
    calibration: CalibrationSettings = CalibrationSettings()
    thresholds: SpeechThresholds = SpeechThresholds()
    phrases: dict[str, str] = {}
    windows: int = Field(default=20_000, ge=50, description="How many to mix for the back end, from sources.")
    long_windows: int = Field(default=0, ge=0, description="And how many more of 12 s.")
    mixing: MixSettings = MixSettings()
    features: FeatureSettings = FeatureSettings()
    teacher: TeacherRecipe | None = None
    encoder: EncoderRecipe | None = None
    refinement: RefinementRecipe | None = None
    back_end: BackEndRecipe = BackEndRecipe()

    @model_validator(mode="after")
    def _check(self) -> Self:
        features, back_end = self.features, self.back_end
        fits = features.kind == "ffbe" and features.contrast and not features.derivatives
        if self.encoder and not (fits and features.bands % MAP_BANDS == 0 and back_end.kind == "svm"):
            raise ValueError("an encoder needs FFBE with contrast, a multiple of 32 bands, and an SVM back end")
        if back_end.kind == "ubm" and (back_end.rivals or back_end.nuisance or back_end.normalisation != "none"):
            raise ValueError("rivals, normalisation and nuisance apply to supervectors, which a UBM back end lacks")
        if back_end.blend and (not self.encoder or back_end.nuisance or back_end.normalisation != "none"):
            raise ValueError("blend needs an encoder, and its supervectors without normalisation or nuisance")
        if back_end.unnamed and not back_end.blend:
            raise ValueError("unnamed comes from the encoder's own classifier, so it needs blend")
        if self.refinement and not self.encoder:
            raise ValueError("there is no encoder for the refinement")
        if self.teacher and not (self.encoder and self.encoder.finishing_rounds):
            raise ValueError("a teacher guides an encoder's finishing_rounds, but there are none")
        return self

    @property
    def encoder_features(self) -> FeatureSettings:
        """An encoder measures levels, so its frames also carry the bands' energies."""
        return self.features.model_copy(update={"energies": True})


def read_recipe(recipe: str | Path) -> Recipe:
    """From a shipped recipe's name or a file."""
    shipped = sorted(path.stem for path in RECIPES.glob("*.toml"))
    path = RECIPES / f"{recipe}.toml" if recipe in shipped else Path(recipe)
    if not path.is_file():
        raise SettingsError(f'"{recipe}" is neither a shipped recipe ({", ".join(shipped)}) nor a file')
    return read_toml(path, Recipe)
