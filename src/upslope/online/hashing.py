"""Examples as sparse features, hashed to slots of a table that never grows.

Saved classifiers depend on every detail here: a change needs a new format version.
"""

import math
import string
import threading
import unicodedata

import numpy as np

from upslope.core.compiling import allocating_kernel, compiler, helper
from upslope.core.errors import InputError

SLOT_BITS = 20
LONGEST_GRAM = 4
MOST_CHARACTERS = 10_000_000
_END = 0xFF  # never occurs in UTF-8
_SPACE, _ZERO, _NINE = b" 09"
_SHAPES = np.frombuffer(
    bytes.maketrans(
        (string.ascii_uppercase + string.ascii_lowercase + string.digits).encode(),
        b"A" * 26 + b"a" * 26 + b"0" * 10,
    ),
    np.uint8,
)
# Each kind of feature has its own hashes.
_NUMBER, _GRAM, _WORD, _SHAPE, _LENGTH, _WHOLE = range(1, 7)

Sparse = tuple[np.ndarray, np.ndarray]
"""Slots and their values."""


class _Scratch(threading.local):
    """Each thread has its own, since compiled code lets other threads run."""

    def __init__(self) -> None:
        self.seen = np.zeros(2**SLOT_BITS // 8, np.uint8)


_scratch = _Scratch()


def packed(name: str, text: str) -> bytes:
    """One field for `hash_texts`; several are joined."""
    if len(text) > MOST_CHARACTERS:
        raise InputError(
            f"Feature {name!r} is a text of {len(text):,} characters, and the limit is "
            f"{MOST_CHARACTERS:,}; give its beginning."
        )
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
    text = text.strip()
    return b"%b\xff%b\xff%b\xff" % (
        name.encode("utf-8", "replace"),
        text.lower().encode("utf-8", "replace"),
        text.encode("utf-8", "replace"),
    )


def hash_texts(fields: bytes, count: int) -> Sparse:
    """A constant, and for each of `count` fields its grams, words and shapes, length and self."""
    return _hash_texts(fields, count, _scratch.seen)


@compiler(fastmath=True, allocates=True)
def _hash_texts(fields: bytes, count: int, seen: np.ndarray) -> Sparse:
    """`seen` is a bit for each slot, so that a field uses none twice. It is left as zeros."""
    most = min((LONGEST_GRAM + 2) * len(fields), count * (2**SLOT_BITS + 2))
    slots = np.empty(most + 1, np.uint32)
    values = np.empty(len(slots), np.float32)
    characters = np.empty(len(fields), np.uint32)
    slots[0], values[0], size, position = 0, 0.5, 1, 0
    while position < len(fields):
        name, first = np.uint64(0), size
        while fields[position] != _END:
            name, position = _fold(name, fields[position]), position + 1
        position, length, whole = _decode(fields, position + 1, characters, _fold(name, _WHOLE))
        size = _add_grams(characters[:length], _fold(name, _GRAM), slots, size, seen)
        position, size = _add_shapes(fields, position, _fold(name, _SHAPE), slots, size, seen)
        first_word = size
        size = _add_words(characters[:length], _fold(name, _WORD), slots, size, seen)
        for index in range(first, size):
            seen[slots[np.uint64(index)] >> np.uint32(3)] = 0
        # Long texts weigh a little more than short ones.
        unit = 0.5 * (size - first + 4) ** -0.35
        values[first:first_word], values[first_word:size] = unit, 1.5 * unit
        slots[size] = _slot(_fold(_fold(name, _LENGTH), int(2 * math.log2(length))))
        slots[size + 1] = _slot(whole)
        values[size], values[size + 1] = 2 * unit, 0.5 / max(size - first_word, 1)
        size += 2
    return slots[:size], values[:size]


@helper
def _fold(key: np.uint64, value: int) -> np.uint64:
    key = (key + np.uint64(value)) * np.uint64(0x9E3779B97F4A7C15)
    return key ^ (key >> np.uint64(29))


@helper
def _slot(key: np.uint64) -> np.uint64:
    return key >> np.uint64(64 - SLOT_BITS)


@helper
def _add_once(key: np.uint64, slots: np.ndarray, size: int, seen: np.ndarray) -> int:
    slots[np.uint64(size)] = slot = _slot(key)
    byte, bit = slot >> np.uint64(3), 1 << np.int64(slot & np.uint64(7))
    bits = seen[byte]
    seen[byte] = bits | bit
    return size + (not bits & bit)


@helper
def _decode(
    fields: bytes, position: int, characters: np.ndarray, whole: np.uint64
) -> tuple[int, int, np.uint64]:
    """Read a text between spaces, with runs of white space as one and all digits alike.

    Phone numbers and prices then match by their form. Returns the position after the text, its
    length, and a hash of it with its own digits.
    """
    characters[0], length, byte = _SPACE, 1, 0
    while byte != _END:
        byte, position = fields[position], position + 1
        if byte <= _SPACE or byte == _END:
            if characters[length - 1] != _SPACE:
                characters[length], length, whole = _SPACE, length + 1, _fold(whole, _SPACE)
            continue
        whole = _fold(whole, byte)
        if _continues(byte):
            characters[length - 1] = characters[length - 1] << 8 | byte
        else:
            characters[length], length = _ZERO if _ZERO <= byte <= _NINE else byte, length + 1
    return position, length, whole


@helper
def _continues(byte: int) -> bool:
    """Whether a byte of UTF-8 belongs to the character before it."""
    return byte >> 6 == 2


@helper
def _add_grams(
    characters: np.ndarray, kind: np.uint64, slots: np.ndarray, size: int, seen: np.ndarray
) -> int:
    for start in range(len(characters)):
        key = kind
        for position in range(start, min(start + LONGEST_GRAM, len(characters))):
            key = _fold(key, characters[position])
            size = _add_once(key, slots, size, seen)
    return size


@helper
def _add_words(
    characters: np.ndarray, kind: np.uint64, slots: np.ndarray, size: int, seen: np.ndarray
) -> int:
    key = kind
    for character in characters:
        if character > 127 or _SHAPES[character] == ord("a") or character == _ZERO:
            key = _fold(key, character)
        elif key != kind:
            key, size = kind, _add_once(key, slots, size, seen)
    return size


@helper
def _add_shapes(
    fields: bytes, position: int, kind: np.uint64, slots: np.ndarray, size: int, seen: np.ndarray
) -> tuple[int, int]:
    """Runs of four characters by their class, such as `Aaa!`: capitals and punctuation tell."""
    window = 0
    while fields[position] != _END:
        byte, position = max(fields[position], _SPACE), position + 1
        if not (_continues(byte) or byte == _SPACE == window & 0xFF):
            window = (window << 8 | _SHAPES[byte]) & 0xFFFFFFFF
            size = _add_once(_fold(kind, window), slots, size, seen)
    return position + 1, size


@allocating_kernel
def with_numbers(
    slots: np.ndarray, values: np.ndarray, features: np.ndarray, ids: np.ndarray, binned: bool
) -> Sparse:
    """Append scaled numbers, and if `binned` the band that each lies in, for curved effects."""
    size, count = len(slots), len(features)
    all_slots = np.empty(size + count + binned * count, np.uint32)
    all_values = np.empty(len(all_slots), np.float32)
    for index in range(size):
        all_slots[index], all_values[index] = slots[index], values[index]
    unit = 1 / math.sqrt(max(count, 1)) if binned else 1.0
    for index, value in enumerate(features):
        key, place = _fold(_fold(np.uint64(_NUMBER), ids[index]), 0), size + index
        all_slots[place], all_values[place] = _slot(key), unit * value
        if binned:
            band = _fold(key, int(1000 + 2 * value))
            all_slots[place + count], all_values[place + count] = _slot(band), unit / 2
    return all_slots, all_values
