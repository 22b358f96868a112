"""The command line of `benches/run`."""

import argparse
import signal
import sys
from contextlib import suppress
from pathlib import Path

from bench import (
    advisor,
    binary,
    cluster,
    coordinators,
    crowd,
    cubes,
    data,
    data_cache,
    data_centers,
    drain,
    federated,
    filtering,
    growth,
    hbase,
    held_back,
    history,
    ingest,
    json_functions,
    lake,
    long_query,
    node,
    orders,
    points,
    precheck,
    queries,
    scaling,
    scans,
    soak,
    tpc,
    trino_server,
    tuning,
)
from bench.engines import ENGINES
from bench.engines.engine import Settings
from bench.faults import harness
from bench.interleaved import Repeats


def main() -> bool:
    parser = _parser()
    words = sys.argv[1:]
    if not words or (words[0].startswith("-") and words[0] not in ("-h", "--help")):
        words.insert(0, "tpc")
    args = parser.parse_args(words)
    if getattr(args, "runs", 1) < 1:
        parser.error("--runs must be at least 1")
    if getattr(args, "by_date", False) and args.suite != "tpcds":
        parser.error("--by-date needs --suite tpcds")
    # As an exception, so that the servers we started are stopped.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Benchmarks repeat their queries, and each run is to be planned as the first was.
    cluster.COORDINATOR_DEFAULTS["history.tuning.enabled"] = False
    cluster.COORDINATOR_DEFAULTS["check.auto-analyze"] = False

    def tributary() -> Path:
        return Path(args.binary).resolve() if args.binary else binary.build()

    def numbers(suite: str) -> list[int]:
        known = range(1, queries.COUNTS[suite] + 1)
        if not set(args.queries or known) <= set(known):
            parser.error(f"{suite} has queries 1 to {known[-1]}")
        return list(args.queries or known)

    def settings() -> Settings:
        return Settings(dict(args.session), dict(args.config))

    def repeats() -> Repeats:
        return Repeats(args.warmups, args.runs)

    match args.command:
        case "node":
            return node.run(tributary(), args.rows)
        case "coordinators":
            return coordinators.run(tributary())
        case "crowd":
            if args.workers[0] < 2 or args.splits[0] < args.workers[-1]:
                parser.error("--workers must be at least 2, and no more than --splits")
            return crowd.run(tributary(), args.workers, args.splits)
        case "faults":
            checker = Path(args.checker).resolve() if args.checker else binary.build_checker()
            return harness.run(tributary(), checker, args.faults, args.seed, args.failover_limit)
        case "soak":
            return soak.run(tributary(), args.clients, args.minutes)
        case "long":
            return long_query.run(tributary(), args.minutes)
        case "drain":
            if args.rows < 100:
                parser.error("--rows must be at least 100")
            return drain.run(tributary(), args.rows, args.runs, with_trino=not args.without_trino)
        case "json":
            peers = ["duckdb"] if args.without_trino else ["trino", "duckdb"]
            return json_functions.run(tributary, data.prepare("json", args.scale), peers, args.runs)
        case "federated":
            return federated.run(tributary(), data.prepare("tpch", args.scale))
        case "datacenters":
            return data_centers.run(tributary(), data.prepare("tpch", args.scale), args.runs)
        case "scans":
            dataset = data.prepare("tpch", args.scale)
            return scans.run(tributary(), dataset, Repeats(1, args.runs), loads=not args.loaded)
        case "hbase":
            if args.rows < hbase.KEYS:
                parser.error(f"--rows must be at least {hbase.KEYS}")
            return hbase.run(tributary(), args.rows, Repeats(3, args.runs))
        case "points":
            return points.run(tributary(), args.minutes, with_trino=not args.without_trino)
        case "cache":
            dataset = data.prepare("tpch", args.scale)
            return data_cache.run(tributary(), dataset, numbers("tpch"), args.runs)
        case "cubes":
            return cubes.run(tributary(), data.prepare("tpch", args.scale), args.runs)
        case "check":
            chosen = numbers("tpcds")
            return precheck.run(tributary(), chosen, args.runs)
        case "jobs":
            return ingest.run(tributary(), args.part or ingest.PARTS, args.seconds)
        case "tuning":
            return tuning.run(tributary(), data.prepare("market", args.scale), args.runs)
        case "advisor":
            if args.reports < held_back.APPENDS:
                parser.error(f"--reports must be at least {held_back.APPENDS}")
            if args.scale < 0.1:
                parser.error("--scale must be at least 0.1")
            dataset = data.prepare("tpcds", args.scale)
            return advisor.run(tributary(), dataset, args.reports, args.earlier, args.seed)
        case "history":
            if args.tiny < 1:
                parser.error("--tiny must be at least 1")
            chosen, dataset = numbers("tpcds"), data.prepare("tpcds", args.scale)
            return history.run(tributary(), dataset, chosen, args.runs, args.tiny)
        case "data":
            dataset = data.prepare(args.suite, args.scale, args.by_date)
            print(dataset.path, queries.dump(args.suite), sep="\n")
            return True
        case "trino":
            with suppress(KeyboardInterrupt), trino_server.running(args.port) as server:
                print(f"Trino is ready at {server.url}; Ctrl-C stops it", flush=True)
                return server.process.wait() == 0
            return True
        case "filtering":
            chosen = numbers("tpcds")
            dataset = data.prepare("tpcds", args.scale, by_date=True)
            return filtering.run(tributary(), dataset, chosen, repeats(), settings())
        case "lake":
            chosen, dataset = numbers("tpch"), data.prepare("tpch", args.scale)
            return lake.run(tributary(), dataset, args.part or lake.PARTS, chosen, repeats())
        case "scaling":
            chosen = numbers(args.suite)
            dataset = data.prepare(args.suite, args.scale, args.by_date)
            return scaling.run(tributary(), dataset, chosen, repeats(), settings())
        case "growth":
            return growth.run(args.suite, args.by_date, args.engine)
        case "orders":
            return orders.run(tributary(), args.scale, args.workers, repeats(), settings())
        case _:
            chosen = numbers(args.suite)
            engines = args.engines or ["tributary", "trino", "duckdb"]
            if not args.engines and not args.by_date:
                engines.append("datafusion")
            if args.by_date and "datafusion" in engines:
                parser.error("datafusion cannot read --by-date: a NULL partition is text to it")
            if args.chart and not args.chart.parent.is_dir():
                parser.error(f"--chart: there is no folder {args.chart.parent}")
            reused = engines if args.reuse == "all" else args.reuse
            dataset = data.prepare(args.suite, args.scale, args.by_date)
            if not set(args.warm_with) <= set(range(1, queries.COUNTS[args.suite] + 1)):
                parser.error(f"--warm-with names a query that {args.suite} does not have")
            timing = args.warmups, args.runs, settings(), args.warm_with
            plan = tpc.Plan(dataset, chosen, engines, reused, *timing)
            return tpc.run(plan, tributary, args.chart)


def _parser() -> argparse.ArgumentParser:
    built = argparse.ArgumentParser(add_help=False)
    built.add_argument("--binary", metavar="PATH", help="use this binary instead of building one")
    suite = argparse.ArgumentParser(add_help=False)
    suite.add_argument("--suite", choices=data.SUITES, default="tpch")
    suite.add_argument(
        "--by-date", action="store_true", help="give the facts of TPC-DS a partition for each day"
    )
    scale = argparse.ArgumentParser(add_help=False)
    scale.add_argument("--scale", type=float, default=1, help="scale factor (default: 1)")
    chosen = argparse.ArgumentParser(add_help=False)
    chosen.add_argument("--queries", type=_numbers, help="such as 1,5 (default: all)")
    timing = argparse.ArgumentParser(add_help=False, parents=[built, scale])
    timing.add_argument("--warmups", type=int, default=1, help="untimed runs a query (default: 1)")
    timing.add_argument("--runs", type=int, default=3, help="the median counts (default: 3)")
    for option, meaning in (("--session", "a session property"), ("--config", "a config key")):
        timing.add_argument(
            option,
            type=_pair,
            action="append",
            default=[],
            metavar="KEY=VALUE",
            help=f"{meaning} of Tributary; may be repeated",
        )

    parser = argparse.ArgumentParser(
        prog="benches/run", epilog="The exit status is 1 after a failure or a wrong answer."
    )
    commands = parser.add_subparsers(dest="command", required=True)

    timed = commands.add_parser(
        "tpc",
        parents=[suite, timing, chosen],
        help="time and check engines on a suite (the default)",
    )
    timed.add_argument(
        "--engines",
        type=_engines,
        help=f"any of {','.join(ENGINES)}; ratios are to the first "
        "(default: tributary and every peer that can read the data)",
    )
    timed.add_argument(
        "--reuse",
        type=lambda text: text if text == "all" else _engines(text),
        default=[],
        help="engines to take from their last saved run with the same settings, or all",
    )
    timed.add_argument(
        "--warm-with", type=_numbers, default=[], help="queries that each engine first runs untimed"
    )
    timed.add_argument("--chart", type=Path, metavar="FILE.svg", help="draw each query's times")

    commands.add_parser(
        "filtering", parents=[timing, chosen], help="dynamic filtering on against off, on TPC-DS"
    )
    commands.add_parser(
        "scaling", parents=[suite, timing, chosen], help="two workers of one core against one"
    )
    tables = commands.add_parser(
        "lake", parents=[timing, chosen], help="Hive and Iceberg against files and Trino, on TPC-H"
    )
    tables.add_argument("--part", choices=lake.PARTS, action="append", help="default: all")
    grown = commands.add_parser(
        "growth", parents=[suite], help="saved times at scale 10 against those at scale 1"
    )
    grown.add_argument("--engine", choices=ENGINES, default="tributary")
    ordered = commands.add_parser(
        "orders", parents=[timing], help="the same joins written in good and bad orders"
    )
    ordered.add_argument("--workers", type=int, default=0, help="default: none, so one node")

    alone = commands.add_parser("node", parents=[built], help="one node's start, latency, memory")
    alone.add_argument("--rows", type=int, default=50_000_000, help="rows to stream")

    commands.add_parser(
        "coordinators",
        parents=[built],
        help="latency on three coordinators, and under long queries",
    )
    crowded = commands.add_parser(
        "crowd", parents=[built], help="a coordinator's costs with many simulated workers"
    )
    for option, usual in (("--workers", crowd.WORKERS), ("--splits", crowd.SPLITS)):
        meaning = f"default: {','.join(map(str, usual))}"
        crowded.add_argument(option, type=_numbers, default=usual, help=meaning)
    faulty = commands.add_parser(
        "faults", parents=[built], help="kill, pause and cut off nodes under queries and DDL"
    )
    faulty.add_argument("--faults", type=int, default=210, help="default: %(default)s")
    faulty.add_argument("--seed", type=int, default=1, help="default: %(default)s")
    faulty.add_argument("--checker", metavar="PATH", help="the built example check_history")
    faulty.add_argument(
        "--failover-limit", type=float, default=3, metavar="SECONDS", help="default: %(default)s"
    )
    soaked = commands.add_parser("soak", parents=[built], help="many clients for a long time")
    soaked.add_argument("--clients", type=int, default=200, help="default: %(default)s")
    soaked.add_argument("--minutes", type=float, default=10, help="default: %(default)s")
    slow = commands.add_parser("long", parents=[built], help="one join whose build side is slow")
    slow.add_argument("--minutes", type=float, default=16, help="default: %(default)s")

    drained = commands.add_parser(
        "drain", parents=[built], help="fetch a large result over HTTP and Flight SQL"
    )
    drained.add_argument("--rows", type=int, default=10_000_000, help="default: %(default)s")
    drained.add_argument("--runs", type=int, default=3, help="the median counts (default: 3)")
    drained.add_argument("--without-trino", action="store_true", help="time only Tributary")

    json = commands.add_parser(
        "json", parents=[built, scale], help="time JSON functions on a million documents a scale"
    )
    json.add_argument("--runs", type=int, default=3, help="the median counts (default: 3)")
    json.add_argument("--without-trino", action="store_true", help="compare only with DuckDB")

    commands.add_parser(
        "federated", parents=[built, scale], help="join Parquet, MySQL and PostgreSQL on a cluster"
    )
    far = commands.add_parser(
        "datacenters", parents=[built, scale], help="a join and a copy over a slow link"
    )
    far.add_argument("--runs", type=int, default=3, help="the median counts (default: 3)")
    scanned = commands.add_parser(
        "scans", parents=[built, scale], help="read lineitem from MySQL and PostgreSQL"
    )
    scanned.add_argument("--runs", type=int, default=3, help="the median counts (default: 3)")
    scanned.add_argument("--loaded", action="store_true", help="the running servers have the table")
    wide = commands.add_parser("hbase", parents=[built], help="scan HBase, beside its Java client")
    wide.add_argument("--rows", type=int, default=1_000_000, help="default: %(default)s")
    wide.add_argument("--runs", type=int, default=7, help="the median counts (default: 7)")
    point = commands.add_parser("points", parents=[built], help="100 clients' point queries")
    point.add_argument("--minutes", type=float, default=5, help="of those clients (default: 5)")
    point.add_argument("--without-trino", action="store_true", help="compare only with no index")
    cache = commands.add_parser(
        "cache", parents=[built, scale, chosen], help="TPC-H from a distant S3, cold and cached"
    )
    cache.add_argument("--runs", type=int, default=3, help="the median counts (default: 3)")
    cube = commands.add_parser("cubes", parents=[built, scale], help="aggregates from a cube")
    cube.add_argument("--runs", type=int, default=5, help="the median counts (default: 5)")
    check = commands.add_parser(
        "check", parents=[built, chosen], help="the pre-check of TPC-DS queries, against sqlfluff"
    )
    check.add_argument("--runs", type=int, default=5, help="the median counts (default: 5)")
    jobs = commands.add_parser("jobs", parents=[built], help="ingest from MySQL and Kafka; upkeep")
    jobs.add_argument("--part", action="append", choices=ingest.PARTS, help="default: all")
    jobs.add_argument("--seconds", type=int, default=90, help="of changes in MySQL (default: 90)")
    tuned = commands.add_parser(
        "tuning", parents=[built, scale], help="joins on skewed data, as history tunes them"
    )
    tuned.add_argument("--runs", type=int, default=3, help="each on a new history (default: 3)")
    advised = commands.add_parser(
        "advisor",
        parents=[built, scale],
        help="TPC-DS reports with the advisor's views and without",
    )
    advised.add_argument("--reports", type=int, default=200, help="default: %(default)s")
    advised.add_argument("--earlier", type=int, default=5, help="runs a template (default: 5)")
    advised.add_argument("--seed", type=int, default=1, help="default: %(default)s")
    recorded = commands.add_parser(
        "history", parents=[built, scale, chosen], help="a server with history against one without"
    )
    recorded.add_argument("--runs", type=int, default=4, help="of TPC-DS (default: 4)")
    recorded.add_argument("--tiny", type=int, default=3000, help="queries a kind (default: 3000)")
    commands.add_parser("data", parents=[suite, scale], help="only write the data and query texts")

    trino = commands.add_parser("trino", help="run Trino with tpch, tpcds and memory catalogs")
    trino.add_argument("--port", type=int, default=21080, help="default: %(default)s")
    return parser


def _engines(text: str) -> list[str]:
    names = text.split(",")
    if unknown := [name for name in names if name not in ENGINES]:
        raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(ENGINES)}")
    return names


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key, value


def _numbers(text: str) -> list[int]:
    return sorted({int(number) for number in text.split(",")})


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
