"""Generates an online marketplace, whose columns go together and whose keys have hot values.

A user's country all but decides their language, currency and time zone, and a product's
department its brand and size. A few products draw much of the traffic, a few users have most
followers, and one user in a thousand is a crawler that views a thousand pages.
"""

from pathlib import Path

from bench import duck

_ROWS = {
    "users": 200_000,
    "sellers": 5_000,
    "products": 50_000,
    "follows": 1_000_000,
    "orders": 1_000_000,
    "items": 2_000_000,
    "shipments": 1_000_000,
    "reviews": 400_000,
    "wishes": 400_000,
    "views": 2_000_000,
    "tickets": 100_000,
}

# Each draw is a hash of the row and a name, so the data is always the same. `skewed` favours low
# ranks, the more the higher its power, and `scattered` spreads ranks over the keys.
_MACROS = """
    CREATE MACRO chance(i, salt) AS
        (hash(hash(i::bigint) % 4294967291 + hash(salt) % 4294967291) % 1000000007)::double
        / 1000000007;
    CREATE MACRO uniform(i, salt, n) AS floor(chance(i, salt) * n)::bigint;
    CREATE MACRO skewed(i, salt, n, power) AS floor(pow(chance(i, salt), power) * n)::bigint;
    CREATE MACRO scattered(rank, n) AS (rank * 7919 + 13) % n;
    CREATE MACRO one_of(i, salt, choices) AS choices[1 + uniform(i, salt, len(choices))];
    CREATE MACRO mostly(i, salt, choices) AS choices[1 + skewed(i, salt, len(choices), 3)];
    CREATE MACRO any_day(i) AS DATE '2023-01-01' + uniform(i, 'day', 730)::integer;
    CREATE MACRO popular_product(i, salt) AS scattered(skewed(i, salt, {products}, 3), {products});
    CREATE MACRO active_user(i, salt) AS scattered(skewed(i, salt, {users}, 1.3), {users});
    CREATE MACRO famous_user(i, salt) AS scattered(skewed(i, salt, {users}, 4), {users});
    CREATE MACRO buyer(item) AS active_user(item * {orders} // {items}, 'buyer');
    CREATE MACRO order_day(id) AS DATE '2023-01-01' + (id * 730 // {orders})::integer;
"""

# A table's columns, over rows that are numbered `i`.
_TABLES = {
    "users": """
        i AS id,
        1 + skewed(i, 'home', 12, 3) AS _home,
        if(chance(i, 'abroad') < 0.03, 1 + uniform(i, 'origin', 12), _home) AS _origin,
        ['US', 'DE', 'GB', 'FR', 'JP', 'BR', 'IN', 'PL', 'SE', 'MX', 'KR', 'TR'][_home] AS country,
        ['en-US', 'de', 'en-GB', 'fr', 'ja', 'pt', 'hi', 'pl', 'sv', 'es', 'ko', 'tr'][_origin]
            AS language,
        ['USD', 'EUR', 'GBP', 'EUR', 'JPY', 'BRL', 'INR', 'PLN', 'SEK', 'MXN', 'KRW', 'TRY'][_home]
            AS currency,
        [-5, 1, 0, 1, 9, -3, 5, 1, 1, -6, 9, 3][_home] AS utc_offset,
        CASE WHEN chance(i, 'plan') < 0.005 THEN 'business'
            WHEN chance(i, 'plan') < 0.15 THEN 'plus' ELSE 'free' END AS plan,
        'user' || i || '@' || mostly(i, 'mail', ['mail.example', 'post.example', 'inbox.example'])
            AS email,
        DATE '2018-01-01' + (i * 1825 // {users})::integer AS joined""",
    "sellers": """
        i AS id,
        'Shop ' || i AS name,
        mostly(i, 'seat', ['US', 'CN', 'DE', 'GB', 'IN', 'JP']) AS country,
        if(chance(i, 'suspended') < 0.01, 'suspended', 'active') AS standing""",
    "products": """
        i AS id,
        skewed(i, 'seller', {sellers}, 2) AS seller_id,
        skewed(i, 'department', 10, 2) AS _department,
        ['electronics', 'clothing', 'home', 'books', 'toys', 'sports', 'beauty', 'garden', 'food',
            'tools'][1 + _department] AS department,
        'brand ' || (_department * 40 + skewed(i, 'brand', 40, 3)) AS brand,
        ['parcel', 'bag', 'bulky', 'letter', 'box', 'long', 'small', 'pallet', 'chilled',
            'heavy'][1 + _department] AS packaging,
        [24, 0, 12, 0, 6, 6, 0, 12, 0, 36][1 + _department] AS warranty_months,
        (5 + skewed(i, 'price', 100000, 4) * 0.01)::decimal(9, 2) AS price,
        one_of(i, 'look', ['Classic', 'Compact', 'Pro', 'Eco']) || ' model ' || i AS title""",
    "follows": """
        uniform(i, 'follower', {users}) AS follower_id,
        famous_user(i, 'followed') AS followed_id,
        any_day(i) AS since""",
    "orders": """
        i AS id,
        active_user(i, 'buyer') AS user_id,
        order_day(i) AS placed,
        1 + skewed(i, 'channel', 5, 3) AS _channel,
        ['app', 'web', 'tablet', 'partner', 'phone'][_channel] AS channel,
        ['phone', 'desktop', 'tablet', 'api', 'none'][_channel] AS device,
        if(chance(i, 'pays') < 0.9, ['wallet', 'card', 'card', 'invoice', 'transfer'][_channel],
            one_of(i, 'payment', ['card', 'voucher', 'cash'])) AS payment,
        CASE WHEN chance(i, 'status') < 0.002 THEN 'disputed'
            WHEN chance(i, 'status') < 0.03 THEN 'cancelled' ELSE 'completed' END AS status""",
    "items": """
        i * {orders} // {items} AS order_id,
        popular_product(i, 'bought') AS product_id,
        1 + skewed(i, 'quantity', 5, 4) AS quantity,
        (5 + skewed(i, 'paid', 50000, 3) * 0.01)::decimal(9, 2) AS amount""",
    "shipments": """
        i AS order_id,
        1 + skewed(i, 'carrier', 6, 3) AS _carrier,
        ['post', 'swift', 'cargo', 'bike', 'locker', 'air'][_carrier] AS carrier,
        ['standard', 'express', 'freight', 'same day', 'pickup', 'overseas'][_carrier] AS service,
        order_day(i) + 1 AS shipped,
        shipped + 5 AS promised,
        shipped + 1 + uniform(i, 'transit', 5)::integer + if(chance(i, 'late') < 0.004, 9, 0)
            AS delivered""",
    "reviews": """
        i AS id,
        uniform(i, 'item', {items}) AS _item,
        popular_product(_item, 'bought') AS product_id,
        if(chance(i, 'owns') < 0.6, buyer(_item), active_user(i, 'author')) AS user_id,
        5 - skewed(i, 'stars', 5, 3) AS stars,
        ['angry', 'unhappy', 'neutral', 'pleased', 'delighted'][stars] AS sentiment,
        stars >= 4 AS recommends,
        any_day(i + 1000000007) AS written,
        CASE WHEN stars = 1 AND chance(i, 'fake') < 0.02 THEN 'I think that it is counterfeit'
            ELSE one_of(i, 'body', ['As described', 'Came on time', 'Fair for the price'])
            END AS body""",
    "wishes": """
        uniform(i, 'wisher', {users}) AS user_id,
        popular_product(i, 'wished') AS product_id,
        any_day(i + 2000000011) AS added""",
    "views": """
        chance(i, 'crawler') < 0.1 AS _crawls,
        i * {items} // {views} AS _item,
        CASE WHEN _crawls THEN uniform(i, 'bot', {users} // 1000 + 1) * 997
            WHEN chance(i, 'buys') < 0.1 THEN buyer(_item)
            ELSE active_user(i, 'viewer') END AS user_id,
        popular_product(_item, 'bought') AS product_id,
        DATE '2023-01-01' + (i * 730 // {views})::integer AS viewed,
        1 + skewed(i, 'source', 8, 3) AS _source,
        ['search', 'direct', 'social', 'mail', 'ads', 'partner', 'push', 'feed'][_source] AS source,
        ['organic', 'none', 'post', 'letter', 'click', 'link', 'alert', 'list'][_source] AS medium,
        ['results', 'home', 'story', 'offer', 'promo', 'deal', 'cart', 'new'][_source] AS landing,
        1 + skewed(i, 'stay', 600, 4) AS seconds""",
    "tickets": """
        i AS id,
        uniform(i, 'about', {orders}) AS order_id,
        active_user(order_id, 'buyer') AS user_id,
        1 + skewed(i, 'topic', 8, 3) AS _topic,
        ['delivery', 'refund', 'damage', 'account', 'invoice', 'warranty', 'fraud', 'other'][_topic]
            AS topic,
        ['logistics', 'payments', 'quality', 'identity', 'billing', 'repairs', 'risk',
            'general'][_topic] AS team,
        order_day(order_id) + 3 AS opened""",
}


def generate(scale: float, folder: Path) -> None:
    sizes = {table: max(1, round(rows * scale)) for table, rows in _ROWS.items()}
    with duck.connect() as connection:
        connection.execute(_MACROS.format(**sizes))
        for table, columns in _TABLES.items():
            rows = f"SELECT {columns.format(**sizes)} FROM range({sizes[table]}) AS t (i)"
            # Columns that begin with an underscore only serve to make others.
            kept = connection.sql(f"SELECT COLUMNS('^[a-z].*') FROM ({rows})")
            kept.write_parquet(str(folder / f"{table}.parquet"), compression="snappy")
