"""The one gettext catalogue. English is in the source, so it needs no file. `make catalogue` updates the others."""

from functools import cache
from gettext import GNUTranslations, NullTranslations
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from eventstore.errors import Phrase
from watchkeeper.hosts import FIRST_HOST, written

if TYPE_CHECKING:
    from babel.messages import Catalog

LANGUAGES = {"en": "English", "zh": "中文"}
TRANSLATED = [language for language in LANGUAGES if language != "en"]


def N_(template: str) -> str:
    """Marks a template for the catalogue where it is declared. It is translated where it is said."""
    return template


def language_of(*wishes: str | None) -> str:
    """The first that we have. Each wish is a tag such as zh-CN, or a whole Accept-Language header."""
    tags = (tag.strip()[:2].lower() for wish in wishes for tag in (wish or "").split(","))
    return next((tag for tag in tags if tag in LANGUAGES), "en")


def catalogue_path(language: str) -> Path:
    return Path(__file__).with_name(f"{language}.po")


def catalogue_of(language: str) -> "Catalog":
    from babel.messages.pofile import read_po

    with catalogue_path(language).open("rb") as file:
        return read_po(file, abort_invalid=True)


@cache
def _translations(language: str) -> NullTranslations:
    """Compiled in memory at its first use, so that no built file can be out of date."""
    if language not in TRANSLATED:
        return NullTranslations()
    from babel.messages.mofile import write_mo

    write_mo(compiled := BytesIO(), catalogue_of(language))
    return GNUTranslations(BytesIO(compiled.getvalue()))


class Say(NamedTuple):
    """Says templates in one language, with {host} standing for one host. What fills them is never translated."""

    language: str = "en"
    host: str = FIRST_HOST

    def __call__(self, template: str, /, *values: object, **named: object) -> str:
        """With no values, its other fields are left to be filled later."""
        return self._filled(_translations(self.language).gettext(template), values, named)

    def plural(self, one: str, several: str, number: int, /, **named: object) -> str:
        return self._filled(_translations(self.language).ngettext(one, several, number), (), {"number": number} | named)

    def again(self, said: object) -> str:
        """A `Phrase`, or an error that was raised with one. Anything else stays as it is."""
        phrase = said.args[0] if isinstance(said, Exception) and said.args else said
        if not isinstance(phrase, Phrase):
            return str(said)
        named = {name: self.again(each) if isinstance(each, Phrase) else each for name, each in phrase.values.items()}
        return self(phrase.template, **named)

    def of(self, host: str) -> "Say":
        return Say(self.language, host or FIRST_HOST)

    def _filled(self, template: str, values: tuple[object, ...], named: dict[str, object]) -> str:
        template = template.replace("{host}", written(self.host))
        return template.format(*values, **named) if values or named else template


ENGLISH = Say()
