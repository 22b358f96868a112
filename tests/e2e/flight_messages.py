"""Flight SQL's messages by hand, for the calls that ADBC does not make or would not get wrong."""

from pyarrow import flight

from bench.protobuf import message


def packed(name, *fields):
    return message(f"type.googleapis.com/arrow.flight.protocol.sql.{name}", message(*fields))


def command(name, *fields):
    return flight.FlightDescriptor.for_command(packed(name, *fields))
