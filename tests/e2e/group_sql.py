"""Statements that several tests of coordinators send."""

# Its client reads nothing, so it runs until it is stopped.
UNREAD = "SELECT a.id, b.note FROM shop.s.sales a, shop.s.sales b"


def create_catalog(name, properties):
    rest = {key: value for key, value in properties.items() if key != "connector.name"}
    listed = ", ".join(f"\"{key}\" = '{value}'" for key, value in rest.items())
    return f"CREATE CATALOG {name} USING {properties['connector.name']}" + (
        f" WITH ({listed})" if rest else ""
    )
