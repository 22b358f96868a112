"""Joins over the marketplace, by what misleads their estimates. DuckDB takes the same texts."""

_AMERICAN = "u.country = 'US' AND u.currency = 'USD' AND u.language = 'en-US' AND u.utc_offset = -5"
_BY_APP = "o.channel = 'app' AND o.device = 'phone' AND o.payment = 'wallet'"
_FROM_SEARCH = "v.source = 'search' AND v.medium = 'organic' AND v.landing = 'results'"
_GADGET = "p.department = 'electronics' AND p.packaging = 'parcel' AND p.warranty_months = 24"
_PRAISE = "r.stars = 5 AND r.sentiment = 'delighted' AND r.recommends"

# Filters that go together, and so keep far more rows than the product of their shares.
_CORRELATED = {
    "app orders with tickets": f"""
        SELECT t.topic, p.department, count(*), sum(i.amount), count(DISTINCT u.id)
        FROM users u
        JOIN orders o ON o.user_id = u.id
        JOIN items i ON i.order_id = o.id
        JOIN products p ON p.id = i.product_id
        JOIN tickets t ON t.order_id = o.id
        WHERE {_AMERICAN} AND {_BY_APP}
        GROUP BY 1, 2 ORDER BY 1, 2""",
    "searched, then bought": f"""
        SELECT p.brand, count(*), sum(i.amount)
        FROM views v
        JOIN products p ON p.id = v.product_id
        JOIN items i ON i.product_id = p.id
        JOIN orders o ON o.id = i.order_id AND o.user_id = v.user_id
        WHERE {_FROM_SEARCH} AND {_GADGET} AND v.viewed <= o.placed
        GROUP BY 1 ORDER BY 1""",
    "friends' searches": f"""
        SELECT year(v.viewed), count(*), count(DISTINCT u.id)
        FROM users u
        JOIN follows f ON f.follower_id = u.id
        JOIN views v ON v.user_id = f.followed_id
        JOIN wishes w ON w.user_id = u.id AND w.product_id = v.product_id
        WHERE {_AMERICAN} AND {_FROM_SEARCH} AND v.viewed >= DATE '2024-10-01'
        GROUP BY 1 ORDER BY 1""",
}

# Filters of which statistics tell nothing: patterns, functions and comparisons of two columns.
_OPAQUE = {
    "browsing after a late parcel": """
        SELECT s.carrier, p.department, count(*), count(DISTINCT u.id), sum(v.seconds)
        FROM shipments s
        JOIN orders o ON o.id = s.order_id
        JOIN users u ON u.id = o.user_id
        JOIN views v ON v.user_id = u.id
        JOIN products p ON p.id = v.product_id
        WHERE s.delivered > s.promised AND v.viewed >= s.delivered
            AND lower(o.status) = 'completed' AND lower(v.source) = 'search'
            AND u.email LIKE '%@mail.example'
        GROUP BY 1, 2 ORDER BY 1, 2""",
    "buyers of suspect goods": """
        SELECT u.country, count(DISTINCT u.id), count(DISTINCT r.id)
        FROM reviews r
        JOIN items i ON i.product_id = r.product_id
        JOIN orders o ON o.id = i.order_id
        JOIN users u ON u.id = o.user_id
        WHERE strpos(r.body, 'counterfeit') > 0 AND o.placed >= r.written
            AND lower(o.status) = 'completed' AND upper(o.channel) = 'APP'
            AND substr(u.language, 1, 2) = 'en'
        GROUP BY 1 ORDER BY 1""",
    "looked up after a review": """
        SELECT p.department, count(*), count(DISTINCT r.id), max(v.seconds)
        FROM users u
        JOIN follows f ON f.follower_id = u.id
        JOIN reviews r ON r.user_id = f.followed_id
        JOIN views v ON v.product_id = r.product_id AND v.user_id = u.id
        JOIN products p ON p.id = r.product_id
        WHERE strpos(u.email, '@inbox.') > 0 AND lower(r.sentiment) = 'delighted'
            AND lower(v.source) = 'search' AND p.title LIKE 'Pro %'
            AND v.viewed >= DATE '2024-12-01'
        GROUP BY 1 ORDER BY 1""",
}

# Joins of many to many on keys with hot values, which give far more rows than even keys would.
_SKEWED = {
    "wished what a friend praised": f"""
        SELECT year(w.added), count(*), count(DISTINCT w.user_id)
        FROM wishes w
        JOIN reviews r ON r.product_id = w.product_id
        JOIN follows f ON f.follower_id = w.user_id AND f.followed_id = r.user_id
        WHERE {_PRAISE} AND w.added >= DATE '2024-07-01'
        GROUP BY 1 ORDER BY 1""",
    "reviews by buyers": """
        SELECT r.stars, count(*), sum(i.amount)
        FROM reviews r
        JOIN items i ON i.product_id = r.product_id
        JOIN orders o ON o.id = i.order_id AND o.user_id = r.user_id
        WHERE r.written >= o.placed
        GROUP BY 1 ORDER BY 1""",
    "friends with one wish": """
        SELECT p.department, count(*), count(DISTINCT f.follower_id)
        FROM wishes a
        JOIN wishes b ON b.product_id = a.product_id
        JOIN follows f ON f.follower_id = a.user_id AND f.followed_id = b.user_id
        JOIN products p ON p.id = a.product_id
        WHERE a.added >= DATE '2024-07-01' AND b.added >= DATE '2024-07-01'
        GROUP BY 1 ORDER BY 1""",
    "circles of three": """
        SELECT u.country, count(*)
        FROM follows a
        JOIN follows b ON b.followed_id = a.followed_id
        JOIN follows c ON c.follower_id = a.follower_id AND c.followed_id = b.follower_id
        JOIN users u ON u.id = a.follower_id
        WHERE a.since >= DATE '2024-11-01' AND b.since >= DATE '2024-11-01'
        GROUP BY 1 ORDER BY 1""",
}

# Joins along keys, with filters that statistics describe well. History has nothing to add.
_WELL_ESTIMATED = {
    "sales by country": """
        SELECT u.country, p.department, count(*), sum(i.amount)
        FROM items i
        JOIN orders o ON o.id = i.order_id
        JOIN users u ON u.id = o.user_id
        JOIN products p ON p.id = i.product_id
        GROUP BY 1, 2 ORDER BY 1, 2""",
    "carriers of sellers": """
        SELECT e.country, s.carrier, count(*), sum(i.quantity)
        FROM items i
        JOIN shipments s ON s.order_id = i.order_id
        JOIN products p ON p.id = i.product_id
        JOIN sellers e ON e.id = p.seller_id
        WHERE s.shipped >= DATE '2023-07-01'
        GROUP BY 1, 2 ORDER BY 1, 2""",
    "traffic by plan": """
        SELECT u.plan, p.department, v.source, count(*), sum(v.seconds)
        FROM views v
        JOIN users u ON u.id = v.user_id
        JOIN products p ON p.id = v.product_id
        WHERE u.joined >= DATE '2019-01-01'
        GROUP BY 1, 2, 3 ORDER BY 1, 2, 3""",
}

QUERIES = _CORRELATED | _OPAQUE | _SKEWED | _WELL_ESTIMATED
