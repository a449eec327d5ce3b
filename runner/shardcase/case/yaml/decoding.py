"""A file's text: decoded as it was saved, and addressed by line and column."""

import codecs
import os
import re
import stat
from bisect import bisect_right
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from shardcase.case import limits
from shardcase.case.findings import Unreadable
from shardcase.case.yaml import gbk
from shardcase.problem import Place, Problem

_MARKS = {  # UTF-32 first: its little-endian mark begins with UTF-16's
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_MARK = re.compile(b"|".join(_MARKS))
_LINE_BREAK = re.compile("\r\n|[\n\r\x85\u2028\u2029]")  # as YAML parsers count lines


@dataclass(frozen=True)
class Text:
    file: str
    content: str
    encoding: str = "utf-8"
    byte_order_mark: bytes = b""
    warnings: tuple[Problem, ...] = ()
    """A warning if the encoding had to be guessed."""

    @property
    def folder(self) -> Path:
        """Where the paths in the text start."""
        return Path(self.file).parent

    @property
    def written(self) -> str:
        """What the file holds, for a report."""
        return self.content

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(found.end() for found in _LINE_BREAK.finditer(self.content))]

    def offset(self, line: int, column: int) -> int:
        """Lines and columns count from 0, as in the parser's marks."""
        starts = self._line_starts
        return starts[line] + column if line < len(starts) else len(self.content)

    @cached_property
    def _lines(self) -> list[str]:
        """Split only once: a generated file may have one huge line with many mistakes."""
        return _LINE_BREAK.split(self.content)

    def line(self, line: int) -> str:
        return self._lines[line] if line < len(self._lines) else ""

    def place(self, line: int, column: int) -> Place:
        return Place(self.file, line + 1, column + 1, self.line(line))

    def position(self, offset: int) -> tuple[int, int]:
        line = bisect_right(self._line_starts, offset) - 1
        return line, offset - self._line_starts[line]

    def place_of_offset(self, offset: int) -> Place:
        return self.place(*self.position(offset))

    def encode(self, content: str) -> bytes:
        """New content for this file, in the same encoding and with the same byte order mark."""
        return self.byte_order_mark + content.encode(self.encoding)


def read_text(file: str) -> Text:
    try:
        status = os.stat(file)  # noqa: PTH116 - making a Path takes as long as reading the file
        if not stat.S_ISREG(status.st_mode):  # reading a pipe could wait forever
            raise OSError("it is not a regular file")
        with open(file, "rb") as stream:  # noqa: PTH123
            data = stream.read(min(status.st_size, limits.FILE_BYTES) + 1)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise Unreadable(Problem(f"the file can't be read: {reason}", Place(file, 1, 1))) from None
    return decode(data, file)


def decode(data: bytes, file: str) -> Text:
    if len(data) > limits.FILE_BYTES:
        message = f"the file is larger than the limit of {limits.FILE_BYTES // 2**20} MB"
        fix = "split it, or use `repeat` and `matrix` in place of copies"
        raise Unreadable(Problem(message, Place(file, 1, 1), fix))
    found = _MARK.match(data)
    mark = found[0] if found else b""
    encoding = _MARKS[mark] if mark else _unmarked_encoding(data)
    body = data[len(mark) :]
    may_be_gbk = (mark, encoding) == (b"", "utf-8")
    try:
        text = Text(file, body.decode(encoding), encoding, mark)
    except UnicodeDecodeError as error:
        if may_be_gbk and (content := gbk.as_gbk(body)):
            return Text(file, content, "gbk")
        readable = Text(file, body.decode(encoding, "replace"))
        place = readable.place_of_offset(len(body[: error.start].decode(encoding, "replace")))
        message = (
            f"the file is not {encoding.upper()}: byte 0x{body[error.start]:02x} can't be read"
        )
        raise Unreadable(Problem(message, place, "save it as UTF-8")) from None
    if may_be_gbk and (content := gbk.also_as_gbk(body, text.content)):
        return _more_likely(text, Text(file, content, "gbk"))
    return text


def _more_likely(utf8: Text, chinese: Text) -> Text:
    """Chooses between two valid readings. Each has one character for the same two bytes."""
    text, other = (chinese, utf8) if gbk.is_garbled(utf8.content) else (utf8, chinese)
    if not (found := gbk.AMBIGUOUS_VALUE.search(text.content)):
        return text
    start, end = found.span(1)
    message = (
        f"the encoding is ambiguous: this was read as `{found[1]}` ({text.encoding.upper()}),"
        f" but may be `{other.content[start:end]}` ({other.encoding.upper()})"
    )
    fix = "save the file as UTF-8 with a byte order mark"
    return replace(text, warnings=(Problem(message, text.place_of_offset(start), fix),))


def _unmarked_encoding(data: bytes) -> str:
    """Guesses the encoding: in UTF-16, each ASCII character has a zero byte."""
    head = data[:400]
    if b"\0" not in head:
        return "utf-8"
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if abs(even - odd) * 8 < len(head):
        return "utf-8"
    return "utf-16-be" if even > odd else "utf-16-le"
