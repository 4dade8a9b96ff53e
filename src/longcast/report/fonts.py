"""Making users' text come out right in a picture, whatever its script."""

from functools import cache

from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.text import Text


def make_legible(artist: Artist) -> None:
    for text in artist.findobj(Text):
        text.set_parse_math(False)  # a user's "$" is a dollar, not the start of a formula
        letters = {letter for letter in text.get_text() if not letter.isascii()}
        if letters:
            own = font_manager.get_font(font_manager.findfont(text.get_fontproperties()))
            others = {family_with(letter) for letter in letters if not own.get_char_index(ord(letter))}
            text.set_fontfamily([*text.get_fontfamily(), *sorted(filter(None, others))])


@cache
def family_with(letter: str) -> str | None:
    """An installed font that has this letter. matplotlib's own list misses fonts that are newer than its cache."""
    for path in _installed():
        try:
            if font_manager.get_font(path).get_char_index(ord(letter)):
                font_manager.fontManager.addfont(path)
                return font_manager.FontProperties(fname=path).get_name()
        except (OSError, RuntimeError):  # one that FreeType cannot read or scale, such as colour emoji
            continue
    return None


@cache
def _installed() -> list[str]:
    """Regular weights first."""
    return sorted(font_manager.findSystemFonts(), key=lambda path: ("regular" not in path.lower(), path))
