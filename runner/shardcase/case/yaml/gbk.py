"""Recognises GBK, which Chinese Windows saves without a mark. It may look like UTF-8 or Latin-1."""

import re
import unicodedata

_RUN = re.compile("[^\0-\x7f]+")
_BEYOND_TWO_BYTES = re.compile("[^\0-\u07ff]")
_USUAL_ALONE = re.compile("[\xa0-\xffΑ-ωЁА-яё]")
AMBIGUOUS_VALUE = re.compile(
    r"""^(?:[^#\n]*?[:,\[{-])?[ "']*([^\0-\x7f]{1,2})["']? *(?:[:,\]}#\r]|$)""", re.MULTILINE
)
"""A name or value that is too short to show its language."""
_ALPHABETS = ({"ARABIC"}, {"ARMENIAN"}, {"CYRILLIC"}, {"GREEK"}, {"HEBREW"})
_ACCENTS_IN_WORD = re.compile(rb"(?<=[A-Za-z])[\xd8-\xff][\xc0-\xff](?![\x80-\xff])")


def as_gbk(data: bytes) -> str | None:
    """The text, if it is GB2312. In this core of GBK, a wrong guess changes no ASCII character."""
    try:
        data.decode("gb2312")
    except UnicodeDecodeError:
        return None
    # In Latin-1's `Größe`, two letters look like one rare Chinese character.
    return None if _ACCENTS_IN_WORD.sub(b"", data).isascii() else data.decode("gbk")


def also_as_gbk(data: bytes, utf8: str) -> str | None:
    """The GBK reading of valid UTF-8. Some Chinese characters have the bytes of other letters."""
    return None if utf8.isascii() or _BEYOND_TWO_BYTES.search(utf8) else as_gbk(data)


def is_garbled(utf8: str) -> bool:
    """Whether it has letters that no language puts together, such as `ģʽ`."""
    return not all(_is_word(utf8, run) for run in _RUN.finditer(utf8))


def _is_word(content: str, run: re.Match[str]) -> bool:
    letters = [letter for letter in run[0] if letter > "\xbf"]  # the others are signs, such as ±
    scripts = {unicodedata.name(letter, "").partition(" ")[0] for letter in letters}
    around = content[max(run.start() - 1, 0) : run.start()] + content[run.end() : run.end() + 1]
    if scripts <= {"LATIN", "COMBINING"} and any(map(str.isalpha, around)):
        return True
    if scripts in _ALPHABETS and len(letters) > 2:
        return True
    return len(scripts) <= 1 and all(map(_USUAL_ALONE.match, letters))
