"""Letters that pdfLaTeX lacks without a package, taken from the fonts that every TeX installation has.

A table's text stays as it was written. Definitions before it say how pdfLaTeX sets each such letter, for that table
alone. XeLaTeX and LuaLaTeX never look them up, and use the document's font.
"""

import unicodedata

# Runs of letters in a font, by the position of the first.
_RUNS = {
    "cmr10": {0: "ΓΔΘΛΞΠΣΥΦΨΩ"},
    "cmmi10": {11: "αβγδϵζηθικλμνξπρστυϕχψωεϑϖϱςφ", 111: "ο"},
    "cmsy10": {0: "−", 25: "≈", 49: "∞"},
    "wncyr10": {
        0: "ЊЉЏЭІЄЂЋњљџэієђћЮЖЙЁѴѲЅЯюжйёѵѳѕя",
        65: "АБЦДЕФГХИЈКЛМНОПЧРСТУВЩШЫЗ",
        94: "ЬЪ",
        97: "абцдефгхијклмнопчрстувщшыз",
        126: "ьъ",
    },
}
_IN_T1 = {"«": 19, "»": 20, "‹": 14, "›": 15, "„": 18, "‚": 13, "˛": 12, "Ŋ": 141, "ŋ": 173}
_IN_T1 |= {"Ð": 208, "Đ": 208, "ð": 240, "đ": 158, "Þ": 222, "þ": 254}
_T1 = r"\fontencoding{T1}\selectfont"
_LETTERS = {
    letter: rf"\bmfont{{{font}}}\char{position} "
    for font, runs in _RUNS.items()
    for first, run in runs.items()
    for position, letter in enumerate(run, first)
}
_LETTERS |= dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧ", "ABEZHIKMNOPTX"))
_LETTERS |= {letter: rf"{_T1}\char{position} " for letter, position in _IN_T1.items()}
_LETTERS |= {"≠": r"$\neq$", "ї": r"\"\i", "Ї": r"\"I"}
_OGONEK = "\N{COMBINING OGONEK}"
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327", "`'^~=u.\"rHvdc"))
_MACROS = r"""\begingroup
% How pdfLaTeX sets this table's letters. Other engines ignore it.
\def\bmletter#1#2{\expandafter\def\csname u8:\detokenize{#1}\endcsname{\leavevmode{#2}}}
\def\bmspare#1#2{\ifcsname u8:\detokenize{#1}\endcsname\else\bmletter{#1}{#2}\fi}
\def\bmfont#1{\font\bmface=#1 at\csname f@size\endcsname pt\bmface}"""


def with_letters_defined(latex: str) -> str:
    latex = unicodedata.normalize("NFC", latex)
    if latex.isascii():
        return latex
    definitions = [_definition(letter) for letter in sorted(set(latex)) if not letter.isascii()]
    return "\n".join([_MACROS, *definitions, latex]) + "\\endgroup\n"


def _definition(letter: str) -> str:
    base, *marks = list(unicodedata.normalize("NFD", letter))
    if letter in _LETTERS:
        return rf"\bmletter{{{letter}}}{{{_LETTERS[letter]}}}"
    if marks == [_OGONEK]:
        return rf"\bmletter{{{letter}}}{{{_T1}\k {base}}}"
    drawn = f"[U+{ord(letter):04X}]"
    has_base = base in _LETTERS or (base.isalpha() and base.isascii())
    if marks and has_base and _ACCENTS.keys() >= set(marks):
        drawn = _LETTERS.get(base, base)
        for mark in sorted(marks):
            drawn = rf"\{_ACCENTS[mark]}{{{drawn}}}"
    # A Greek or Cyrillic letter that a package defines still fails outside that package's own encoding.
    return rf"\{'bmletter' if base in _LETTERS else 'bmspare'}{{{letter}}}{{{drawn}}}"
