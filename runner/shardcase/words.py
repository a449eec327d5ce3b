"""The pieces that messages are made of: values, lists, counts and spelling suggestions."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence


def written(value: object) -> str:
    """The value as a case file writes it."""
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(written, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key}: {written(item)}' for key, item in value.items())}}}"
    if isinstance(value, bool):
        return str(value).lower()
    return "null" if value is None else str(value)


def listed(items: Sequence[object], last: str = "and", most: int = 6) -> str:
    """Such as "1, 2 and 4"."""
    words = [str(item) for item in items]
    if len(words) > most:
        return f"{', '.join(words[: most - 1])} {last} {len(words) - most + 1} more"
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def listed_names(names: Iterable[object]) -> str:
    """Such as "`a`, `b` and `c`"."""
    return listed([f"`{name}`" for name in names])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def tallied(lines: Iterable[str], most: int = 8) -> tuple[str, ...]:
    """Each line once, with how often it occurs, such as "2 x AllReduce"."""
    shown = [f"{count} x {line}" for line, count in Counter(lines).items()]
    return (*shown[:most], *([f"and {len(shown) - most} more"] if len(shown) > most else []))


def ranks_in_words(ranks: Sequence[int]) -> str:
    """Such as "rank 1", "ranks 0, 2" or "ranks 0-3"."""
    if len(ranks) == 1:
        return f"rank {ranks[0]}"
    if len(ranks) > 2 and list(ranks) == list(range(ranks[0], ranks[-1] + 1)):
        return f"ranks {ranks[0]}-{ranks[-1]}"
    return f"ranks {', '.join(map(str, ranks))}"


def quoted(names: Collection[object], most: int = 12) -> str:
    """Such as "`a`, `b`, `c`"."""
    shown = [f"`{name}`" for name, _ in zip(names, range(most), strict=False)]
    return ", ".join(shown) + (", ..." if len(names) > most else "")


def closest(word: str, known: Iterable[str]) -> str | None:
    """The known name that the word is probably a misspelling of."""
    import difflib  # only a mistake needs it

    by_lower_case = {name.lower(): name for name in known}
    plain = unicodedata.normalize("NFKC", word[:100]).lower()  # full-width letters become ASCII
    close = difflib.get_close_matches(plain, by_lower_case, n=1)
    return by_lower_case[close[0]] if close else None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A question that suggests the closest known name, or an empty string if none is close."""
    close = closest(word, known)
    return f"did you mean `{close}`?" if close else ""
