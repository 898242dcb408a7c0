"""Embed millions of numbers in the page. templates/packing.js reads them back.

Python formats every number, and the page only picks among those texts. Values that read alike
share one text, so each value takes about a byte.
"""

import base64
import json
import zlib
from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from seatrial.analysis.noise import Values

Codes = NDArray[np.intp]  # indexes into a list
Text = TypeVar("Text", bound=Hashable)


def pack(content: object, codes: Sequence[Codes]) -> str:
    """Base64, which is safe in HTML whatever the texts hold.

    It holds a line of JSON, and then the codes as 32-bit integers. Their lowest bytes come first,
    then their second bytes, and so on, because the zeros compress better together.
    """
    line = json.dumps(content, separators=(",", ":"), allow_nan=False).encode() + b"\n"
    integers = np.concatenate([np.empty(0, "<u4"), *codes], dtype="<u4", casting="unsafe")
    compressor = zlib.compressobj()
    pieces = [compressor.compress(line)]
    pieces += [compressor.compress(x.tobytes()) for x in integers.view(np.uint8).reshape(-1, 4).T]
    return base64.b64encode(b"".join([*pieces, compressor.flush()])).decode()


def texts_of(values: Values, text_of: Callable[[float], Text]) -> tuple[list[Text], Codes]:
    """The distinct texts, and which of them each value has. `text_of` has to round its value."""
    distinct, positions = np.unique(values, return_inverse=True)
    numbers: list[float] = distinct.tolist()
    texts: dict[Text, int] = {}
    codes = np.empty(len(numbers), np.intp)

    def code_of(index: int) -> int:
        return texts.setdefault(text_of(numbers[index]), len(texts))

    # All values between two that read alike read so too, which saves nearly every call. Round
    # values are the exception, as 5 lies among those that read 5.00.
    is_round = _is_round(distinct)
    others = np.flatnonzero(~is_round).tolist()
    spans = [(0, len(others) - 1, code_of(others[0]), code_of(others[-1]))] if others else []
    while spans:
        low, high, low_code, high_code = spans.pop()
        if low_code == high_code or high - low == 1:
            codes[others[low] : others[high]], codes[others[high]] = low_code, high_code
        else:
            code = code_of(others[middle := (low + high) // 2])
            spans += [(middle, high, code, high_code), (low, middle, low_code, code)]
    codes[is_round] = [code_of(index) for index in np.flatnonzero(is_round).tolist()]
    return list(texts), codes[positions]


def _is_round(values: Values) -> NDArray[np.bool_]:
    """Whether each has at most five significant digits."""
    with np.errstate(all="ignore"):
        digits = np.abs(values) / 10 ** (np.floor(np.log10(np.abs(values))) - 4)
        return np.asarray(~(np.abs(digits - digits.round()) > 1e-6))
