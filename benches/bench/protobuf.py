"""Protobuf by hand, for bare gRPC calls."""


def message(*fields: int | str | bytes | None) -> bytes:
    """These values as fields 1, 2 and so on; None leaves one out."""
    encoded = b""
    for number, value in enumerate(fields, 1):
        if isinstance(value, int):
            encoded += _varint(number << 3) + _varint(value)
        elif value is not None:
            data = value.encode() if isinstance(value, str) else value
            encoded += _varint(number << 3 | 2) + _varint(len(data)) + data
    return encoded


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
