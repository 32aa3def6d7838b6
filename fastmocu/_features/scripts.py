"""A text's words and runs of letters, in scripts with spaces and without.

Saved models hold hashes of both, so these definitions must never change.
"""

import re
import unicodedata

# A letter of Chinese, Japanese, Korean or Yi is a syllable or a word.
_SYLLABLES = (
    "\u2e80-\u2fdf\u3005-\u3007\u3040-\u30ff\u3100-\u312f\u3400-\u4dbf\u4e00-\u9fff\ua000-\ua4cf"
    "\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff"
)
# Thai, Lao, Tibetan, Burmese, Khmer, the Tai scripts, Balinese and Javanese part no words either.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u1950-\u1aaf\u1b00-\u1b7f\ua980-\ua9df"
# Python counts no vowel sign or accent as part of a word.
_MARKS = "".join(c for c in map(chr, range(0x300, 0xE00)) if unicodedata.category(c)[0] == "M")

_WORD = re.compile(r"\w+")
_SCRIPTS = re.compile(f"([{_SYLLABLES}]+)|([{_UNSPACED}]+)|([^{_SYLLABLES}{_UNSPACED}]+)")
_MARKED_WORD = re.compile(rf"[\w{_MARKS}]+")


def plain_words(text: str) -> list[str]:
    return _WORD.findall(text)


def words(text: str) -> list[str]:
    """Split a text. Where nothing parts the words, a syllable or any three letters serve as one."""
    if text.isascii():
        return plain_words(text)
    found: list[str] = []
    for syllables, unspaced, other in _SCRIPTS.findall(text):
        found += syllables or _runs(unspaced, min(3, len(unspaced))) or _MARKED_WORD.findall(other)
    return found


def spaced(text: str) -> str:
    """Put a space after every few letters of a script that has none, about as often as in prose."""
    return re.sub(f"[{_SYLLABLES}]{{3}}|[{_UNSPACED}]{{8}}", r"\g<0> ", text)


def plain_runs(word: str) -> list[str]:
    return _runs(f" {word} ", 3, 4)


def runs(word: str) -> list[str]:
    """List the runs of letters in a text without spaces. Those of syllables are shorter."""
    if word.isascii():
        return plain_runs(word)
    found: list[str] = []
    for syllables, unspaced, other in _SCRIPTS.findall(word):
        found += _runs(syllables, 1, 2) or _runs(unspaced, 2, 3, 4) or plain_runs(other)
    return found


def _runs(word: str, *sizes: int) -> list[str]:
    return [word[i : i + n] for n in sizes if n for i in range(len(word) - n + 1)]
