import re
from pathlib import Path

import pytest
from support import ROOT

from cabinsense.errors import SettingsError
from cabinsense.service.config import Config, read_config
from cabinsense_tools.training.recipe import read_recipe


def test_the_example_configuration_is_valid_and_complete(tmp_path):
    example = (ROOT / "systemd" / "cabinsense.toml").read_text()
    (tmp_path / "all.toml").write_text(re.sub(r"(?m)^#(?=\w)", "", example))
    config = read_config(tmp_path / "all.toml")
    assert config.model_fields_set == set(Config.model_fields)
    assert config.microphone.model_fields_set == set(type(config.microphone).model_fields)


@pytest.mark.parametrize("read", [read_config, read_recipe])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a" + ".a" * 30_000 + " = 1", "limit of 16 parts"),
        ("[a" + " . 'b.'" * 8 + '."\\"."' * 8 + "]", "limit of 16 parts"),
        ("x = {a" + ".a" * 16 + " = 1}", "limit of 16 parts"),
        ("a" + ".a" * 15 + " = 1", "a: unknown key"),
        ("a = " + "[" * 50_000, "cannot be read as TOML"),
        ("#" * 100_001, "limit of 100000 characters"),
    ],
    ids=["key", "table", "inline", "allowed", "arrays", "size"],
)
def test_a_file_past_a_limit_is_refused(tmp_path, read, text, cause):
    (tmp_path / "file.toml").write_text(text)
    with pytest.raises(SettingsError, match=cause):
        read(tmp_path / "file.toml")


def test_an_endless_file_is_refused():
    with pytest.raises(SettingsError, match="limit"):
        read_config(Path("/dev/zero"))


def test_dots_outside_keys_count_for_nothing(tmp_path):
    prose = "This is a sentence. " * 40
    (tmp_path / "file.toml").write_text(f"# {'.' * 80}\n# {[0.5] * 40}\nevents.phone.phrase = '{prose}'")
    assert read_config(tmp_path / "file.toml").events["phone"].phrase == prose


def test_a_microphone_rate_under_8_khz_is_refused(tmp_path):
    (tmp_path / "file.toml").write_text("microphone.rate = 7999")
    with pytest.raises(SettingsError, match=r"microphone\.rate: .* 8000"):
        read_config(tmp_path / "file.toml")
