"""Each language's phrases and advice, from its file in `languages/`."""

import tomllib
from importlib.resources import files

from cabinsense.errors import SettingsError
from cabinsense.settings import Settings


class Joiners(Settings):
    pair: str  # between just two phrases
    middle: str
    last: str

    def join(self, phrases: list[str]) -> str:
        if len(phrases) < 3:
            return self.pair.join(phrases)
        return self.middle.join(phrases[:-1]) + self.last + phrases[-1]


class Language(Settings):
    joiners: Joiners
    phrases: dict[str, str]
    advice: dict[str, str]


LANGUAGES = {
    file.name.removesuffix(".toml"): Language.model_validate(tomllib.loads(file.read_text("utf-8")))
    for file in (files(__package__) / "languages").iterdir()
    if file.name.endswith(".toml")
}


def find_language(tag: str) -> Language:
    """A region, as in "de-AT" or "de_AT", is ignored."""
    code = tag.replace("_", "-").partition("-")[0].lower()
    if code not in LANGUAGES:
        raise SettingsError(f'there is no language "{tag}"; these are: {", ".join(sorted(LANGUAGES))}')
    return LANGUAGES[code]
