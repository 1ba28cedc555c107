"""Version 1 of Pike and Alakuijala's CityHash64, by which CatBoost knows a category's label."""

_MASK = 2**64 - 1
_K0, _K1, _K2, _K3 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F, 0xC949D7C7509E6557
_PAIR = 0x9DDFEA08EB382D69

# Sums, products and XOR keep their low 64 bits whatever lies above, so only shifts need a mask.


def city_hash(text: bytes) -> int:
    size = len(text)
    method = _short if size <= 16 else _medium if size <= 32 else _long if size <= 64 else _looped
    return method(text) & _MASK


def _word(text: bytes, at: int, width: int = 8) -> int:
    return int.from_bytes(text[at:][:width], "little")


def _turn(number: int, bits: int) -> int:
    return (number & _MASK) >> bits | number << (64 - bits) & _MASK


def _fold(number: int) -> int:
    return number ^ (number & _MASK) >> 47


def _pair(low: int, high: int) -> int:
    return _fold((high ^ _fold((low ^ high) * _PAIR)) * _PAIR) * _PAIR


def _short(text: bytes) -> int:
    size = len(text)
    if size > 8:
        return _pair(_word(text, 0), _turn(_word(text, -8) + size, size)) ^ _word(text, -8)
    if size >= 4:
        return _pair(size + 8 * _word(text, 0, 4), _word(text, -4))
    if size == 0:
        return _K2
    return _fold((text[0] + 256 * text[size // 2]) * _K2 ^ (size + 4 * text[-1]) * _K3) * _K2


def _medium(text: bytes) -> int:
    first, second, last = _word(text, 0) * _K1, _word(text, 8), _word(text, -8) * _K2
    low = _turn(first - second, 43) + _turn(last, 30) + _word(text, -16) * _K0
    return _pair(low, first + _turn(second ^ _K3, 20) - last + len(text))


def _long(text: bytes) -> int:
    def half(start: int, block: bytes) -> tuple[int, int]:
        middle, end = start + _word(block, 8), _word(block, 24)
        total = middle + _word(block, 16)
        turned = _turn(start + end, 52) + _turn(start, 37) + _turn(middle, 7) + _turn(total, 31)
        return total + end, turned

    head = half(_word(text, 0) + (len(text) + _word(text, -16)) * _K0, text)
    tail = half(_word(text, 16) + _word(text, -32), text[-32:])
    mixed = _fold((head[0] + tail[1]) * _K2 + (tail[0] + head[1]) * _K0)
    return _fold(mixed * _K0 + head[1]) * _K2


def _seeded(block: bytes, one: int, other: int) -> tuple[int, int]:
    start, end = one + _word(block, 0), _word(block, 24)
    total = start + _word(block, 8) + _word(block, 16)
    return total + end, _turn(other + start + end, 21) + _turn(total, 44) + start


def _looped(text: bytes) -> int:
    y = _word(text, -16) ^ _K1
    v, w = _seeded(text[-64:], len(text), y), _seeded(text[-32:], len(text) * _K1, _K0)
    z = (_word(text, -56) ^ _K0) + _fold(v[1]) * _K1
    x, y = _turn(z + _word(text, 0), 39) * _K1, _turn(y, 33) * _K1
    for start in range(0, (len(text) - 1) // 64 * 64, 64):
        block = text[start : start + 64]
        x = _turn(x + y + v[0] + _word(block, 16), 37) * _K1 ^ w[1]
        y = (_turn(y + v[1] + _word(block, 48), 42) * _K1 ^ v[0]) & _MASK
        z = _turn(z ^ w[0], 33)
        v, w = _seeded(block, v[1] * _K1 & _MASK, x + w[0]), _seeded(block[32:], z + w[1], y)
        x, z = z, x
    return _pair(_pair(v[0], w[0]) + _fold(y) * _K1 + z, _pair(v[1], w[1]) + x)
