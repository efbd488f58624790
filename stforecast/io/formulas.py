"""The apostrophe that keeps a spreadsheet from running a CSV's text as a formula: putting it on and off."""

import re

import pyarrow as pa
import pyarrow.compute as pc

APOSTROPHE = "'"
FORMULA_STARTS = ("=", "+", "-", "@")
PLAIN_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
ESCAPES = re.compile(rf"(?<![^+]){APOSTROPHE}+(?=\s*[{re.escape(''.join(FORMULA_STARTS))}])")


def _needs_apostrophe(text: str) -> bool:
    """Text that only looks escaped needs one too, or reading would take its own away."""
    bare = text.lstrip(APOSTROPHE)
    return bare.lstrip().startswith(FORMULA_STARTS) and not PLAIN_NUMBER.fullmatch(bare)


def escape_formula(text: str) -> str:
    """Text as a cell of a CSV: -E12 becomes '-E12, and '-E12 becomes ''-E12. 't Zand stays as it is."""
    return APOSTROPHE + text if _needs_apostrophe(text) else text


def unescape_formula(cell: str) -> str:
    """The text that `escape_formula` was given."""
    return cell.removeprefix(APOSTROPHE) if _needs_apostrophe(cell) else cell


def without_escapes(name: str) -> str:
    """For comparing ids. One that joins two columns, as FIRST+SECOND, may have an apostrophe in each part."""
    return ESCAPES.sub("", name)


def unescape_formulas(cells: pa.Array) -> pa.Array:
    """Of a whole file's cells. An id fills many of them, and is changed once."""
    marked = pc.starts_with(cells, APOSTROPHE)
    if not marked.true_count:
        return cells
    coded = cells.filter(marked).dictionary_encode()
    texts = pa.array(map(unescape_formula, coded.dictionary.to_pylist()), cells.type)
    return pc.replace_with_mask(cells, marked, texts.take(coded.indices))
