"""Dry sounds for a scene: a command, a cough or a stretch of music, cut from the sources and varied."""

import numpy as np
from numpy.random import Generator

from cabinsense.kernels.arrays import Samples
from cabinsense_tools.mixing import variation
from cabinsense_tools.mixing.events import ROAD_NOISE, SPEECH, VOICE, SoundKind
from cabinsense_tools.mixing.profiles import Profile
from cabinsense_tools.mixing.signals import (
    add_at,
    at_level,
    at_speed,
    faded,
    gain,
    log_uniform,
    loud_moment,
    one_pulse,
    phrase_of,
    to_samples,
    trimmed,
)
from cabinsense_tools.mixing.sources import Clip, Pool, Sources


class SoundPicker:
    """Lengths are in samples."""

    def __init__(self, sources: Sources, profile: Profile, rng: Generator) -> None:
        self._sources, self._profile, self._rng = sources, profile, rng

    def clip(self, kind: SoundKind) -> Clip:
        return self._sources.draw(self._rng, kind)

    def synthetic(self, name: str) -> Samples:
        return self._sources.synthetic[name].draw(self._rng).samples()

    def voice(self) -> tuple[Pool, str]:
        """A pool of speech, and one speaker in it."""
        is_excited = self._rng.random() < self._profile.excited_voice
        pool = self._sources.synthetic["excited"] if is_excited else self._sources.recorded[SPEECH]
        return pool, pool.draw(self._rng).group

    def utterance(self, pool: Pool, speaker: str, length: int) -> Samples:
        """Whole phrases of one person, with pauses between them, for at most about this long."""
        rng, speed, tempo = self._rng, self._speed(VOICE), self._tempo() ** 0.7
        parts: list[Samples] = []
        missing = int(length * speed * tempo)
        while missing > to_samples(0.8) or not parts:
            breaks_off = self._varies(0.5) or self.is_spontaneous()
            wanted = min(missing, to_samples(rng.uniform(0.6, 2))) if breaks_off else missing
            phrase = phrase_of(rng, pool.draw_from(rng, speaker).samples(), wanted)
            pause = np.zeros(to_samples(log_uniform(rng, 0.05, 0.9)), np.float32)
            level_db = rng.normal(0, 1.5)
            if self.is_spontaneous():
                phrase = variation.drawled(rng, phrase)
            if parts and self.is_spontaneous():
                level_db -= rng.uniform(0, 10)
            parts += [at_level(phrase, level_db), pause]
            missing -= len(phrase) + len(pause)
        speech = self._replayed(np.concatenate(parts[:-1]), speed, tempo)
        return variation.narrowed(rng, speech) if self._varies(0.25) else speech

    def reply(self, pool: Pool, speaker: str) -> Samples:
        """A listener's "yeah" or "mm-hm"."""
        rng = self._rng
        word = self.utterance(pool, speaker, to_samples(rng.uniform(0.25, 0.55)))
        return variation.hummed(rng, word) if self.is_spontaneous() else word

    def is_spontaneous(self, weight: float = 1.0) -> bool:
        return bool(self._profile.spontaneous) and self._rng.random() < weight * self._profile.spontaneous

    def lasting(self, kind: SoundKind, length: int) -> Samples:
        rng, profile = self._rng, self._profile
        samples = self.clip(kind).samples()
        if kind.repeats and rng.random() < profile.effects / 3:
            samples = variation.looped(rng, samples)
        sound = self.excerpt(samples, kind, length, loop=True)
        if self._varies(0.5):
            sound = variation.overdriven(rng, sound)
        if rng.random() < profile.effects:
            sound = variation.EFFECTS[rng.integers(len(variation.EFFECTS))](rng, sound)

        def add_layer(layer: Samples, decibels: float) -> None:
            add_at(sound, layer * (sound.std() * gain(decibels) / (layer.std() + 1e-9)), 0)

        if kind.stacks and self._varies():
            add_layer(self.excerpt(self.clip(kind).samples(), kind, length), rng.uniform(-10, 0))
        for name, chance in kind.overlays.items():
            if rng.random() < chance:
                add_layer(self.excerpt(self.synthetic(name), VOICE, length), rng.uniform(-5, 7))
        return trimmed(sound) if kind.repeats else sound

    def burst(self, kind: SoundKind, clip: Clip, length: int) -> Samples:
        """A cough, a laugh or the like."""
        rng, samples = self._rng, clip.samples()
        recorded = self._sources.recorded.get(kind.name)
        if recorded and clip.group in recorded.groups and self._varies(1.5):
            samples = variation.spliced(rng, samples, recorded.draw_from(rng, clip.group).samples())
        if kind.can_be_brief and rng.random() < self._profile.brief_event:
            samples = one_pulse(rng, samples)
        sound = self.excerpt(samples, kind, length)
        # Any burst may be wide or narrow in band, near or far, so that none of these tells its kind.
        for change, weight in variation.BURST_CHANGES:
            if self._varies(weight):
                sound = change(rng, sound)
        return trimmed(sound)

    def excerpt(self, samples: Samples, kind: SoundKind, length: int, loop: bool = False) -> Samples:
        """At most `length` samples from anywhere in a clip, at another speed; with `loop`, exactly that many."""
        rng, is_noise = self._rng, kind is ROAD_NOISE
        speed, tempo = self._speed(kind), 1.0 if is_noise else self._tempo()
        needed = int(length * speed * tempo) + 8
        if loop and len(samples) < needed:
            rest = to_samples(rng.uniform(0, 0.8)) if kind.repeats else 0
            samples = np.pad(np.pad(samples, (0, rest)), (0, needed), "symmetric" if is_noise else "wrap")
        if kind.shape == "burst" or kind.repeats:  # these clips may hold long silences
            before_loud = loud_moment(rng, samples) - rng.uniform(0.1, 0.6) * needed
            start = int(max(0, min(before_loud, len(samples) - needed)))
        else:
            start = int(rng.integers(max(1, len(samples) - needed)))
        return faded(self._replayed(samples[start : start + needed], speed, tempo)[:length])

    def _varies(self, weight: float = 1.0) -> bool:
        return self._rng.random() < weight * self._profile.variation

    def _speed(self, kind: SoundKind) -> float:
        most = kind.max_speed ** (self._profile.lasting_speed_exponent if kind.shape == "lasting" else 1)
        return log_uniform(self._rng, 1 / most, most)

    def _tempo(self) -> float:
        return log_uniform(self._rng, 1 / 1.3, 1.3) if self._varies() else 1.0

    def _replayed(self, samples: Samples, speed: float, tempo: float) -> Samples:
        samples = at_speed(samples, speed)
        return samples if tempo == 1 else variation.at_tempo(samples, tempo)
