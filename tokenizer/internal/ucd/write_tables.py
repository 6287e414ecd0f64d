"""Write tables.go by asking Hugging Face's tokenizers about every character.

That library mixes several versions of Unicode, one for each crate that it uses, so no single
edition of the standard's data files would give its ids.
"""

import subprocess
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from itertools import batched
from pathlib import Path

import tokenizers  # type: ignore[import-untyped, unused-ignore]
from tokenizers import Regex, normalizers, pre_tokenizers

CATEGORIES = "Lu Ll Lt Lm Lo Mn Mc Me Nd Nl No Pc Pd Ps Pe Pi Pf Po Sm Sc Sk So Zs Zl Zp Cc Cf Co"
SCRIPTS = (
    "Arabic Bengali Cyrillic Devanagari Greek Han Hangul Hebrew Hiragana Katakana Khmer Lao Latin "
    "Myanmar Tamil Thai"
)
CODE_POINTS = range(0x110000)
HANGUL_SYLLABLES = range(0xAC00, 0xD7A4)
HANGUL_VOWELS_AND_FINALS = [*range(0x1161, 0x1176), *range(0x11A8, 0x11C3)]
EVERYTHING = "".join(chr(c) for c in CODE_POINTS if not 0xD800 <= c <= 0xDFFF)
BLOCKS = ["".join(block) for block in batched(EVERYTHING, 256)]

type Splitter = Callable[[str], list[tuple[str, tuple[int, int]]]]


def kept(split: Splitter) -> set[int]:
    """Return the characters that a pre-tokenizer does not remove."""
    return {ord(c) for block in BLOCKS for piece, _ in split(block) for c in piece}


def matching(pattern: str) -> set[int]:
    """Return the characters that a class of Oniguruma's matches."""
    return kept(pre_tokenizers.Split(Regex(pattern + "+"), "removed", invert=True).pre_tokenize_str)


def isolated(split: Splitter) -> set[int]:
    """Return the characters that a pre-tokenizer parts from the letters around them."""
    pieces = (piece for block in BLOCKS for piece, _ in split("a" + "a".join(block) + "a"))
    return {ord(piece) for piece in pieces if len(piece) == 1 and piece != "a"}


def changes(normalize: Callable[[str], str]) -> dict[int, str]:
    """Return what a normalizer makes of each character that it changes."""
    changed = (block for block in BLOCKS if normalize("0".join(block)) != "0".join(block))
    return {ord(c): new for block in changed for c in block if (new := normalize(c)) != c}


def removed(normalize: Callable[[str], str]) -> set[int]:
    """Return the characters that a normalizer removes."""
    return {c for c, new in changes(normalize).items() if not new}


def bert(*, clean: bool = False, han: bool = False, accents: bool = False) -> Callable[[str], str]:
    """Return single steps of BERT's normalizer."""
    normalize: Callable[[str], str] = normalizers.BertNormalizer(
        clean_text=clean, handle_chinese_chars=han, strip_accents=accents, lowercase=False
    ).normalize_str
    return normalize


def combining_classes() -> dict[int, int]:
    """Return the classes of the marks that the library reorders. A class never changes."""
    nfd, last = normalizers.NFD().normalize_str, "\u0345"
    return {
        ord(c): unicodedata.combining(c)
        for c in EVERYTHING
        if unicodedata.combining(c) and (c == last or nfd(last + c) != last + c)
    }


def compositions() -> list[tuple[int, int, int]]:
    """Return the pairs that compose, each with its result, Hangul aside."""
    nfc, found = normalizers.NFC().normalize_str, []
    for c in EVERYTHING:
        parts = unicodedata.decomposition(c).split()
        if len(parts) == 2 and not parts[0].startswith("<"):
            first, second = (int(part, 16) for part in parts)
            if nfc(chr(first) + chr(second)) == c:
                found.append((first, second, ord(c)))
    return sorted(found)


def runs(values: dict[int, str], default: str) -> Iterator[str]:
    """Yield an entry wherever the value changes."""
    previous = None
    for c in CODE_POINTS:
        if (value := values.get(c, default)) != previous:
            yield f"{{{c:#x}, {value}}}"
        previous = value


def flags(sets: dict[str, set[int]]) -> dict[int, str]:
    """Return the union of the names of the sets that hold each character."""
    values: dict[int, str] = {}
    for name, members in sets.items():
        for c in members:
            values[c] = f"{values[c]} | {name}" if c in values else name
    return values


def ranges(members: set[int]) -> str:
    """Return a set as Go ranges."""
    firsts = sorted(c for c in members if c - 1 not in members)
    lasts = sorted(c for c in members if c + 1 not in members)
    return ", ".join(f"{{{a:#x}, {b:#x}}}" for a, b in zip(firsts, lasts, strict=True))


def mappings(changed: dict[int, str]) -> Iterator[str]:
    """Yield the entries of a mapping, Hangul aside."""
    for c, new in sorted(changed.items()):
        if c not in HANGUL_SYLLABLES:
            escaped = (f"\\u{ord(n):04x}" if ord(n) < 0x10000 else f"\\U{ord(n):08x}" for n in new)
            yield f'{{{c:#x}, "{"".join(escaped)}"}}'


def table(name: str, kind: str, entries: Iterable[str], per_line: int = 4) -> str:
    """Return a Go declaration."""
    lines = "".join(", ".join(line) + ",\n" for line in batched(entries, per_line))
    return f"var {name} = {kind}{{\n{lines}}}\n"


def main() -> None:
    """Write the file."""
    categories = {name: matching(rf"\p{{{name}}}") for name in CATEGORIES.split()}
    categories |= {"Space": matching(r"\s"), "Newline": {0x0A, 0x0D}}
    everything = set(map(ord, EVERYTHING))
    nfd, nfkd = changes(normalizers.NFD().normalize_str), changes(normalizers.NFKD().normalize_str)
    lower = changes(normalizers.Lowercase().normalize_str)
    classes, pairs = combining_classes(), compositions()
    symbols = isolated(pre_tokenizers.Whitespace().pre_tokenize_str)
    traits = {
        "Word": everything - symbols - categories["Space"],
        "Numeric": isolated(pre_tokenizers.Digits(individual_digits=True).pre_tokenize_str),
        "BertPunctuation": everything
        - kept(pre_tokenizers.Punctuation("removed").pre_tokenize_str),
        "BertControl": removed(bert(clean=True)),
        "BertHan": set(changes(bert(han=True))),
        "BertAccent": removed(bert(accents=True)),
        "Accent": removed(normalizers.StripAccents().normalize_str),
        "hasLower": set(lower),
        "reorders": set(classes),
        "joinsPrevious": {second for _, second, _ in pairs} | set(HANGUL_VOWELS_AND_FINALS),
        "notNFD": set(nfd),
        "notNFKD": set(nfkd),
        "notNFC": set(changes(normalizers.NFC().normalize_str)),
        "notNFKC": set(changes(normalizers.NFKC().normalize_str)),
    }
    named = {name: matching(rf"\p{{{name}}}") for name in SCRIPTS.split()}
    named["Word"] = matching(r"[\w]")
    compatible = {c: new for c, new in nfkd.items() if new != nfd.get(c)}
    named_entries = (f'"{name}": {{{ranges(members)}}}' for name, members in named.items())
    parts = [
        f"// Code generated by write_tables.py from tokenizers {tokenizers.__version__}. "
        "DO NOT EDIT.\n\npackage ucd\n",
        table("categoryRuns", "[]run[Category]", runs(flags(categories), "Cn"), 6),
        table("traitRuns", "[]run[Trait]", runs(flags(traits), "0"), 2),
        table("classRuns", "[]run[uint8]", runs({c: str(n) for c, n in classes.items()}, "0"), 6),
        table("canonical", "[]mapping", mappings(nfd)),
        table("compatible", "[]mapping", mappings(compatible)),
        table("lowercase", "[]mapping", mappings(lower)),
        table("compositions", "[][3]rune", (f"{{{a:#x}, {b:#x}, {c:#x}}}" for a, b, c in pairs)),
        table("namedSets", "map[string]Set", named_entries, 1),
    ]
    path = Path(__file__).with_name("tables.go")
    path.write_text("\n".join(parts))
    subprocess.run(["gofmt", "-w", path], check=True)


if __name__ == "__main__":
    main()
