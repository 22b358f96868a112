"""Generates the table `events`: documents of about 450 bytes, like those of a web shop's log."""

from pathlib import Path

from bench import duck


def generate(millions: float, folder: Path) -> None:
    sql = f"""
        SELECT i AS id, to_json({{
            'type': ['view', 'click', 'cart', 'purchase'][1 + (hash(i, 1) % 4)::integer],
            'session': md5(i::varchar),
            'user': {{'id': hash(i, 2) % 1000000, 'name': 'Zoë ' || hash(i, 3) % 5000}},
            'url': 'https://shop.example/products/' || hash(i, 4) % 100000 || '?ref=mail',
            'agent': 'Mozilla/5.0 (X11; Linux x86_64) Gecko/20100101 Firefox/' || i % 40,
            'search': 'a "quoted" phrase ' || hash(i, 5) % 1000,
            'scores': list_transform(range(i % 9), lambda n: hash(i, n) % 100),
            'items': list_transform(range(1 + i % 4), lambda n: {{
                'sku': 'SKU-' || hash(i, n, 6) % 50000,
                'price': (hash(i, n, 7) % 100000) / 100::double,
                'gift': n = 2
            }}),
            'geo': {{'zone': 'Europe/Lisbon', 'city': 'city ' || hash(i, 8) % 20}},
            'millis': hash(i, 9) % 3000
        }})::varchar AS body
        FROM range({round(millions * 1_000_000)}) AS t(i)
    """
    with duck.connect() as connection:
        connection.sql(sql).write_parquet(str(folder / "events.parquet"), compression="snappy")
