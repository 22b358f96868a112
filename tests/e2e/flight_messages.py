"""Flight SQL's messages by hand, for the calls that ADBC does not make or would not get wrong."""

from pyarrow import flight


def message(*fields):
    """Protobuf with these values as fields 1, 2 and so on; None leaves one out."""
    encoded = b""
    for number, value in enumerate(fields, 1):
        if isinstance(value, int):
            encoded += _varint(number << 3) + _varint(value)
        elif value is not None:
            data = value.encode() if isinstance(value, str) else value
            encoded += _varint(number << 3 | 2) + _varint(len(data)) + data
    return encoded


def packed(name, *fields):
    return message(f"type.googleapis.com/arrow.flight.protocol.sql.{name}", message(*fields))


def command(name, *fields):
    return flight.FlightDescriptor.for_command(packed(name, *fields))


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
