"""From a sentence to its words. It needs no torch, so that the user of an exported agent can call it."""

import re
import unicodedata
from functools import lru_cache

UNSPACED = re.compile("([\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff])")
"""Thai, Lao, Japanese and Chinese put no spaces between words, so each character counts as one."""


class _Separators(dict[int, str]):
    """A table for `str.translate`. A regular expression's word class would cut Hindi at each vowel sign."""

    def __missing__(self, code: int) -> str:
        kind = unicodedata.category(chr(code))[0]
        self[code] = chr(code) if kind in "LMN" else f" {chr(code)} " if kind == "S" else " "
        return self[code]


_SEPARATORS = _Separators()


@lru_cache(maxsize=2**17)
def words_of(sentence: str) -> tuple[str, ...]:
    """Words and symbols, in lower case. A sentence of punctuation alone, such as "...", is one word."""
    folded = unicodedata.normalize("NFKC", sentence).casefold()
    return tuple(UNSPACED.sub(r" \1 ", folded).translate(_SEPARATORS).split() or folded.split())
