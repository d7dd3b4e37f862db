"""Numbers as people write them."""

import re
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from steelyard.values.cells import BLANKS, mask_of, matches, text_buffer

# Missing among numbers and dates, in any letter case. Among words, most are words.
MISSING_WORDS = frozenset(
    {"", "?", "-", "--", "---", "–", "—", ".", "..", "...", "\\n", "<na>", "<null>", "(null)"}
    | {"na", "n/a", "n.a.", "n.a", "nan", "-nan", "nat", "null", "none", "nil", "n/d", "k.a."}
    | {"missing", "unknown", "undefined", "(blank)", "н/д", "0000-00-00", "0000-00-00 00:00:00"}
    | {"#n/a", "#na", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#nv", "#н/д"}
)
INFINITIES = {
    sign + word: float(f"{sign}inf") for sign in ("", "+", "-") for word in ("inf", "infinity", "∞")
}
#: Words that can stand among figures.
FIGURE_WORDS = MISSING_WORDS.union(INFINITIES)
_CURRENCY = (
    r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|RMB|RUB|INR|CAD|AUD|BRL|SEK|NOK|DKK|PLN"
    r"|kr\.?|zł|Kč|Rs\.?|руб\.?|р\.|元|円"
)
_WRITTEN = (
    rf"^(?P<open>\()?(?P<sign>[-+])? ?(?P<before>{_CURRENCY})? ?(?P<inner>[-+(])?"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?)(?P<power>[eE][-+]?\d{1,3})?(?P<after>[-)])?"
    rf"(?: ?(?P<unit>%|{_CURRENCY})|(?P<word> [\pL°][\pL°/.]{{0,11}}))?(?P<close>\))?$"
)
# Spreadsheets' accounting formats show 0 as a dash beside the currency sign.
_ACCOUNTING_ZERO = rf"^({_CURRENCY}) ?-$|^- ?({_CURRENCY})$"
_DIGITS = {
    ".": r"^(\d*|[1-9]\d{0,2}((,\d{3})+|( \d{3})+|('\d{3})+)|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?$",
    ",": r"^(\d*|[1-9]\d{0,2}((\.\d{3})+|( \d{3})+|('\d{3})+))(,\d*)?$",
}
_SURELY_POINT = r"^[-+]?(0?|\d{4,})\.\d|\.(\d{1,2}|\d{4,})$"
_SCALING_WORD = r"(?i)^ (k|thousands?|tsd|[mb]illions?|mn|bn|mio|mrd|lakhs?|crores?|万|亿)\.?$"
# Where these signs lead an amount, a comma before three digits groups thousands.
_COMMA_GROUPS = r"^[-+(]? ?(US|CA?|AU?|NZ|HK|S)?[$£¥￥₹].*,\d{3}\)?$"
_FEW = 200


def is_missing_word(cell: object) -> bool:
    return str(cell).strip(BLANKS).lower() in MISSING_WORDS


def plain_numbers(text: pa.Array) -> tuple[np.ndarray, set[str]] | None:
    """The values and the decimal mark that they prove, if the column is as a program writes it."""
    head = text[:_FEW]
    if mask_of(pc.match_substring(head, ",")).any():
        if _holds_point(text):
            return None
        swapped = plain_numbers(pc.replace_substring(text, ",", "."))
        return swapped and (swapped[0], {","})
    try:
        head.cast(pa.float64())  # A failing cast is slow, so words should fail it early.
        values = text.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
    if matches(head, _SURELY_POINT).any():
        return values, {"."}
    if not _holds_point(text):
        return values, set()
    return (values, {"."}) if matches(text, _SURELY_POINT).any() else None


def _holds_point(text: pa.Array) -> bool:
    return bool((np.frombuffer(text_buffer(text), np.uint8) == ord(".")).any())


def written_numbers(
    text: pa.Array, counts: np.ndarray, any_unit: bool = False, unit: str | None = None
) -> dict[str, np.ndarray]:
    """The value of each distinct cell under either decimal mark; NaN where it has none.

    A word may follow a number if it is the column's `unit`. If that is not known, all the cells
    must share the word, and be many unless `any_unit` will do.
    """
    if not mask_of(pc.string_is_ascii(text)).all():
        text = pc.utf8_normalize(text, "NFKC")  # Full-width digits and no-break spaces.
        text = pc.replace_substring(pc.replace_substring_regex(text, "[−–]", "-"), "’", "'")
    text = pc.replace_substring_regex(text, "  +", " ")
    if matches(text, "^[A-Za-z]{4}").all():  # Spares the long patterns.
        return dict.fromkeys(_DIGITS, np.full(len(text), np.nan))
    found = pc.extract_regex(pc.replace_substring_regex(text, _ACCOUNTING_ZERO, "0"), _WRITTEN)
    groups = (group.fill_null("") for group in found.flatten())
    part = dict(zip(found.type.names, groups, strict=True))
    if unit:
        is_own = pc.equal(pc.utf8_lower(part["word"]), f" {unit}")
        part["word"] = pc.if_else(is_own, "", part["word"])

    def marks(mark: str, *names: str) -> np.ndarray:
        return np.sum([mask_of(pc.equal(part[name], mark)) for name in names], axis=0)

    brackets, minuses = marks("(", "open", "inner"), marks("-", "sign", "inner", "after")
    sound = mask_of(found.is_valid()) & (brackets == marks(")", "after", "close"))
    sound &= brackets + minuses <= 1
    percent = marks("%", "unit") > 0
    # Moving the point in the text gives the very float that `0.07` gives; dividing does not.
    shifted = percent & mask_of(pc.equal(part["power"], ""))
    power = pc.if_else(shifted, "e-2", part["power"]).cast(text.type)
    scale = np.where(brackets + minuses > 0, -1.0, 1.0) / np.where(percent & ~shifted, 100, 1)

    readings = {}
    for mark, pattern in _DIGITS.items():
        valid = sound & matches(part["digits"], pattern)
        digits = part["digits"]
        for filler in " '" + ("," if mark == "." else "."):
            digits = pc.replace_substring(digits, filler, "")
        bare = _together(pc.replace_substring(digits, ",", "."), power)
        values = pc.if_else(valid, bare, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
        readings[mark] = values * scale
    either = np.fmax(*readings.values())
    foreign = _in_another_unit(part, either, counts, any_unit)
    if unit is not None:
        foreign |= mask_of(pc.not_equal(part["word"], ""))
    return {mark: np.where(foreign, np.nan, values) for mark, values in readings.items()}


def unit_of(cell: str) -> str:
    """The word after a number, as `written_numbers` takes it."""
    found = re.search(r"\d[-)]? +([^\d ()]+)\)?$", unicodedata.normalize("NFKC", cell))
    return found[1].lower() if found else ""


def _together(*parts: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*parts, pa.scalar("", parts[0].type))


def _in_another_unit(
    part: dict[str, pa.Array], values: np.ndarray, counts: np.ndarray, any_unit: bool
) -> np.ndarray:
    """Euros among dollars, or `5 million` among plain numbers, cannot be read by their digits."""
    units = _together(part["before"], part["unit"], part["word"]).dictionary_encode()
    codes, names = np.asarray(units.indices), units.dictionary.to_pylist()
    worded = mask_of(pc.not_equal(part["word"], ""))
    if any_unit:  # The column is known to hold numbers, and a batch may have one row.
        any_unit = not matches(part["word"], _SCALING_WORD).any()
    read = ~np.isnan(values)
    if read.any() and worded[read].all() and np.ptp(codes[read]) == 0:
        return worded & (not any_unit and read.sum() <= 10)
    bare = codes == (names.index("") if "" in names else -1)
    signed = read & ~worded & ~bare
    if not signed.any():
        return worded
    commonest = np.bincount(codes[signed], counts[signed]).argmax()
    foreign = worded | (signed & (codes != commonest))
    if names[commonest] == "%" and (np.abs(values[bare]) > 1).any():
        fewer_bare = counts[bare].sum() < counts[signed].sum()
        foreign |= bare & (np.abs(values) > 1) if fewer_bare else signed
    return foreign


def money_convention(text: pa.Array, doubtful: np.ndarray) -> str | None:
    """The decimal mark under which doubtful amounts of money are whole, as `$67,349` is.

    Fuel costs `1,859 €` or `$3.459`, so other signs and marks need whole amounts beside them.
    """
    if matches(text, _COMMA_GROUPS)[doubtful].all():
        return "."
    money, commas = matches(text, _CURRENCY), matches(text, r"\d,\d")[doubtful]
    if not (money[doubtful].all() and (money & matches(text, r"^\D*[1-9]\d\d+\D*$")).any()):
        return None
    return "." if commas.all() else None if commas.any() else ","


def are_identifiers(text: pa.Array, counts: np.ndarray | None = None) -> bool:
    """Whether these are digits that a number would spoil: zeros in front, or too many."""
    lengths = np.asarray(pc.binary_length(text).fill_null(0))
    suspect = (mask_of(pc.starts_with(text, "0")) & (lengths > 1)) | (lengths > 15)
    if not suspect.any():
        return False
    digits = mask_of(pc.ascii_is_decimal(text))
    weights = (lengths > 0) if counts is None else counts
    if weights[digits].sum() < 0.9 * weights.sum() or not (suspect := suspect & digits).any():
        return False
    return bool(np.ptp(lengths[digits]) == 0 or weights[suspect].sum() >= 0.01 * weights.sum())
