"""Damage to bytes, and to the structures that would hide most damage to bytes from a reader."""

from __future__ import annotations

import copy
import re
from random import Random
from typing import Any

EDGES = (
    -(2**63),
    -(2**31),
    -2,
    -1,
    0,
    1,
    2,
    3,
    7,
    33,
    255,
    70000,
    2**31 - 1,
    2**31,
    2**32 + 1,
    2**62,
    2**63 - 1,
)
ODD_FLOATS = (float("nan"), float("inf"), -float("inf"), -1.0, 0.0, 1e-320, 0.5, 1e9, 1e30, -1e300)
_FIXED_BYTES = {1: 8, 5: 4}

_Field = list[Any]  # Its number, wire type and value, which may be a list of fields.


def odd_number(random: Random, near: int = 0) -> int:
    if random.random() < 0.5:
        return random.choice(EDGES)
    return random.choice((near - 1, near + 1, 2 * near, -near, random.randrange(-3, 28)))


def of_bytes(random: Random, content: bytes) -> bytes:
    damaged = bytearray(content)
    for _ in range(random.choice((1, 1, 2, 5))):
        # Headers are at the front.
        at = random.randrange(min(len(damaged), random.choice((64, 2**62))) + 1)
        size, kind = random.choice((1, 2, 4, 8)), random.randrange(7)
        if kind == 0:
            del damaged[at:]
        elif kind == 1:
            del damaged[at : at + size]
        elif kind == 2:
            source = random.randrange(len(damaged) + 1)
            damaged[at:at] = damaged[source : source + 4 * size] * random.choice((1, 1, 2000))
        elif kind == 3:
            number = odd_number(random) % 256**size
            damaged[at : at + size] = number.to_bytes(size, random.choice(("little", "big")))
        elif kind == 4:
            damaged[at : at + 1] = random.randbytes(1)
        elif at < len(damaged):
            damaged[at] ^= 1 << random.randrange(8)
    return bytes(damaged)


def of_text(random: Random, content: bytes) -> bytes:
    tokens = re.findall(rb"[\w.-]+|\W", content)
    for _ in range(random.choice((1, 1, 2, 3)) if tokens else 0):
        at = random.choice([i for i, token in enumerate(tokens) if not token.isspace()] or [0])
        if re.fullmatch(rb"[\d.-]+", tokens[at]):
            tokens[at] = str(
                random.choice((odd_number(random), random.choice(ODD_FLOATS)))
            ).encode()
        else:
            tokens[at] = random.choice((b"", random.choice(tokens), tokens[at] * 2, b"\xff"))
    return b"".join(tokens)


def of_json(random: Random, value: Any) -> Any:
    root = [copy.deepcopy(value)]
    holder: Any = root
    key: Any = 0
    while isinstance(inner := holder[key], dict | list) and inner and random.random() < 0.9:
        holder, key = (
            inner,
            random.choice(list(inner) if isinstance(inner, dict) else range(len(inner))),
        )
    if holder is not root and random.random() < 0.2:
        del holder[key]
    elif isinstance(holder[key], int) and random.random() < 0.8:
        holder[key] = odd_number(random, holder[key])
    else:
        holder[key] = random.choice((None, "", "\udc80", [], {}, [holder[key]], 1, *ODD_FLOATS))
    return root[0]


def varint(number: int) -> bytes:
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number >> 7)


def _take_varint(content: bytes, at: int) -> tuple[int, int]:
    number = shift = 0
    while content[at] >= 128:
        number, shift, at = number | (content[at] - 128) << shift, shift + 7, at + 1
    return number | content[at] << shift, at + 1


def _parsed(content: bytes) -> list[_Field] | bytes:
    """The fields, if it looks like a message."""
    fields, at = [], 0
    try:
        while at < len(content):
            tag, at = _take_varint(content, at)
            number, kind = divmod(tag, 8)
            value: Any
            if kind in (0, 2):
                value, at = _take_varint(content, at)
            if kind != 0:
                size = value if kind == 2 else _FIXED_BYTES[kind]
                value, at = content[at : at + size], at + size
            fields.append([number, kind, _parsed(value) if kind == 2 else value])
    except (IndexError, KeyError):
        return content
    is_text = re.fullmatch(rb"[\w.@]*", content)
    return content if is_text or at > len(content) or serialized(fields) != content else fields


def serialized(fields: list[_Field] | bytes) -> bytes:
    if isinstance(fields, bytes):
        return fields
    parts = []
    for number, kind, value in fields:
        body = varint(value) if kind == 0 else serialized(value)
        parts += [varint(8 * number + kind), varint(len(body)) if kind == 2 else b"", body]
    return b"".join(parts)


def _places(fields: list[_Field]) -> list[tuple[list[_Field], _Field]]:
    inner = (place for f in fields if isinstance(f[2], list) for place in _places(f[2]))
    return [*((fields, field) for field in fields), *inner]


def of_message(random: Random, content: bytes) -> bytes:
    """Of protobuf's wire format, which mostly stays valid."""
    fields = _parsed(content)
    if isinstance(fields, bytes) or random.random() < 0.1:
        return of_bytes(random, content)
    places = _places(fields)
    for _ in range(random.choice((1, 1, 2, 3))):
        (holder, field), kind = random.choice(places), random.random()
        if kind < 0.15 and field in holder:
            holder.remove(field)
        elif kind < 0.25:
            holder.insert(random.randrange(len(holder) + 1), field)
        elif field[1] == 0:
            field[2] = odd_number(random, field[2])
        elif field[1] != 2:
            field[2] = random.randbytes(len(field[2]))
        elif kind < 0.75:
            field[2] = serialized(random.choice([f for _, f in places if f[:2] == field[:2]])[2])
        elif len(body := serialized(field[2])) % 8 == 0 and body:
            at = 8 * random.randrange(len(body) // 8)
            field[2] = (
                body[:at] + (odd_number(random) % 2**64).to_bytes(8, "little") + body[at + 8 :]
            )
        else:
            field[2] = of_bytes(random, body)
    return serialized(fields)
