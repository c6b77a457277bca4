"""Packs a small integer for each trial, such as its class, into a short string."""

import base64

import numpy as np


def pack(values: np.ndarray, choices: int = 2) -> str:
    """Base64 of each value's bits, highest first, in as few bits as `choices` needs."""
    bits = np.unpackbits(values.astype(np.uint8)[:, None], axis=1)[:, -_width(choices) :]
    return base64.b64encode(np.packbits(bits).tobytes()).decode()


def unpack(text: str, count: int, choices: int) -> np.ndarray:
    """Raises `ValueError` unless `text` is just what `pack` gives for `count` values."""
    width = _width(choices)
    bits = np.unpackbits(np.frombuffer(base64.b64decode(text), np.uint8))[: count * width]
    if len(bits) == count * width:
        values = np.packbits(bits.reshape(count, width), axis=1)[:, 0] >> (8 - width)
        if (values < choices).all() and pack(values, choices) == text:
            return values
    raise ValueError(f"it does not hold one value from 0 to {choices - 1} for each of {count} trials")


def unpack_bits(text: str, count: int) -> np.ndarray:
    return unpack(text, count, 2).astype(bool)


def _width(choices: int) -> int:
    return (choices - 1).bit_length()
