"""Bundles of format 1 keep the scores that version 0.2.0 gave them."""

import json

import pytest
from support import ROOT, clip, scores

from cabinsense import Detector

GOLDEN = json.loads((ROOT / "tests" / "golden_scores.json").read_text())


@pytest.mark.parametrize("model", GOLDEN)
def test_a_released_bundle_keeps_its_scores(model):
    detector = Detector.load(model)
    for name, expected in GOLDEN[model].items():
        assert scores(detector.detect(clip(name))) == pytest.approx(expected, abs=1e-3)
