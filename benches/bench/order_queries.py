"""Joins over the TPC data that are no TPC queries, each with several orders to write it in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass


def joined_in_order(tables: Sequence[str], conditions: Mapping[tuple[str, str], str]) -> str:
    """A FROM clause with each condition at the first join that has both of its tables."""
    source = tables[0]
    for position, table in enumerate(tables[1:], start=1):
        seen = set(tables[: position + 1])
        terms = [term for pair, term in conditions.items() if table in pair and set(pair) <= seen]
        source += f" JOIN {table} ON {' AND '.join(terms)}" if terms else f" CROSS JOIN {table}"
    return source


@dataclass(frozen=True)
class JoinQuery:
    name: str
    suite: str
    group: str
    measure: str
    conditions: Mapping[tuple[str, str], str]
    where: str
    # The tables of each order, with spaces between.
    good: str
    filters_last: str
    # Opens with tables that no condition links.
    cross_product: str

    def texts(self) -> dict[str, str]:
        orders = {
            "good": self.good.split(),
            "reversed": self.good.split()[::-1],
            "filters last": self.filters_last.split(),
            "cross product": self.cross_product.split(),
        }
        return {name: self._sql(tables) for name, tables in orders.items()}

    def _sql(self, tables: list[str]) -> str:
        source = joined_in_order(tables, self.conditions)
        return (
            f"SELECT {self.group}, count(*), {self.measure} FROM {source} "
            f"WHERE {self.where} GROUP BY 1 ORDER BY 1"
        )


QUERIES = [
    JoinQuery(
        name="star of line items",
        suite="tpch",
        group="o_orderpriority",
        measure="sum(l_quantity * s_acctbal)",
        conditions={
            ("lineitem", "part"): "l_partkey = p_partkey",
            ("lineitem", "supplier"): "l_suppkey = s_suppkey",
            ("lineitem", "orders"): "l_orderkey = o_orderkey",
        },
        where="p_size = 7 AND p_container LIKE 'JUMBO%' AND s_acctbal > 0",
        good="part lineitem supplier orders",
        filters_last="orders lineitem supplier part",
        cross_product="orders supplier part lineitem",
    ),
    JoinQuery(
        name="chain from region to part",
        suite="tpch",
        group="p_mfgr",
        measure="sum(l_extendedprice)",
        conditions={
            ("region", "nation"): "r_regionkey = n_regionkey",
            ("nation", "customer"): "n_nationkey = c_nationkey",
            ("customer", "orders"): "c_custkey = o_custkey",
            ("orders", "lineitem"): "o_orderkey = l_orderkey",
            ("lineitem", "part"): "l_partkey = p_partkey",
        },
        where="r_name = 'AFRICA' AND c_acctbal > 9000",
        good="region nation customer orders lineitem part",
        filters_last="lineitem part orders customer nation region",
        cross_product="part orders region lineitem nation customer",
    ),
    JoinQuery(
        name="cycle through a nation",
        suite="tpch",
        group="c_mktsegment",
        measure="sum(ps_supplycost * l_quantity)",
        conditions={
            ("customer", "orders"): "c_custkey = o_custkey",
            ("orders", "lineitem"): "o_orderkey = l_orderkey",
            ("lineitem", "partsupp"): "l_partkey = ps_partkey AND l_suppkey = ps_suppkey",
            ("partsupp", "supplier"): "ps_suppkey = s_suppkey",
            ("supplier", "customer"): "s_nationkey = c_nationkey",
        },
        where="o_totalprice > 350000",
        good="orders customer lineitem partsupp supplier",
        filters_last="customer supplier partsupp lineitem orders",
        cross_product="partsupp customer lineitem supplier orders",
    ),
    JoinQuery(
        name="star of store sales",
        suite="tpcds",
        group="i_category",
        measure="sum(ss_net_paid)",
        conditions={
            ("store_sales", "date_dim"): "ss_sold_date_sk = d_date_sk",
            ("store_sales", "time_dim"): "ss_sold_time_sk = t_time_sk",
            ("store_sales", "item"): "ss_item_sk = i_item_sk",
            ("store_sales", "customer"): "ss_customer_sk = c_customer_sk",
        },
        where="d_year = 2001 AND d_dow = 6 AND t_hour < 12 AND c_birth_year > 1940",
        good="date_dim store_sales time_dim customer item",
        filters_last="store_sales item customer time_dim date_dim",
        cross_product="customer item time_dim date_dim store_sales",
    ),
    JoinQuery(
        name="snowflake of catalog sales",
        suite="tpcds",
        group="i_class",
        measure="sum(cs_quantity)",
        conditions={
            ("catalog_sales", "item"): "cs_item_sk = i_item_sk",
            ("catalog_sales", "customer"): "cs_bill_customer_sk = c_customer_sk",
            ("customer", "customer_address"): "c_current_addr_sk = ca_address_sk",
            ("customer", "household_demographics"): "c_current_hdemo_sk = hd_demo_sk",
            ("household_demographics", "income_band"): "hd_income_band_sk = ib_income_band_sk",
        },
        where="ib_lower_bound > 150000 AND ca_state IN ('TX', 'GA', 'VA')",
        good="income_band household_demographics customer customer_address catalog_sales item",
        filters_last="catalog_sales item customer household_demographics customer_address "
        "income_band",
        cross_product="catalog_sales customer_address income_band item household_demographics "
        "customer",
    ),
]
