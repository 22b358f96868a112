"""The command line of `benches/run`."""

import argparse
import signal
import sys
from contextlib import suppress
from pathlib import Path

from bench import binary, data, drain, federated, json_functions, node, queries, tpc, trino_server
from bench.engines import ENGINES


def main() -> bool:
    parser = _parser()
    words = sys.argv[1:]
    if not words or (words[0].startswith("-") and words[0] not in ("-h", "--help")):
        words.insert(0, "tpc")
    args = parser.parse_args(words)
    # As an exception, so that the servers we started are stopped.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    def tributary() -> Path:
        return Path(args.binary).resolve() if args.binary else binary.build()

    match args.command:
        case "node":
            return node.run(tributary(), args.rows)
        case "drain":
            if args.rows < 100 or args.runs < 1:
                parser.error("--rows must be at least 100, and --runs at least 1")
            return drain.run(tributary(), args.rows, args.runs, with_trino=not args.without_trino)
        case "json":
            if args.runs < 1:
                parser.error("--runs must be at least 1")
            peers = ["duckdb"] if args.without_trino else ["trino", "duckdb"]
            return json_functions.run(tributary, data.prepare("json", args.scale), peers, args.runs)
        case "federated":
            return federated.run(tributary(), data.prepare("tpch", args.scale))
        case "data":
            dataset = data.prepare(args.suite, args.scale, args.by_date)
            print(dataset.path, queries.dump(args.suite), sep="\n")
            return True
        case "trino":
            with suppress(KeyboardInterrupt), trino_server.running(args.port) as server:
                print(f"Trino is ready at {server.url}; Ctrl-C stops it", flush=True)
                return server.process.wait() == 0
            return True
        case _:
            known = range(1, queries.COUNTS[args.suite] + 1)
            numbers = args.queries or known
            if not set(numbers) <= set(known):
                parser.error(f"{args.suite} has queries 1 to {known[-1]}")
            if args.runs < 1:
                parser.error("--runs must be at least 1")
            dataset = data.prepare(args.suite, args.scale, args.by_date)
            plan = tpc.Plan(dataset, numbers, args.engines, args.reuse, args.warmups, args.runs)
            return tpc.run(plan, tributary)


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

    parser = argparse.ArgumentParser(
        prog="benches/run", epilog="The exit status is 1 after a failure or a wrong answer."
    )
    commands = parser.add_subparsers(dest="command", required=True)

    timed = commands.add_parser(
        "tpc", parents=[built, suite, scale], help="time and check engines on a suite (the default)"
    )
    timed.add_argument(
        "--engines",
        type=_engines,
        default="tributary,trino,duckdb,datafusion",
        help=f"any of {','.join(ENGINES)}; ratios are to the first (default: %(default)s)",
    )
    timed.add_argument(
        "--reuse", type=_engines, default=[], help="engines to take from their last saved run"
    )
    timed.add_argument("--queries", type=_numbers, help="such as 1,5 (default: all)")
    timed.add_argument("--warmups", type=int, default=1, help="untimed runs a query (default: 1)")
    timed.add_argument("--runs", type=int, default=3, help="the median counts (default: 3)")

    alone = commands.add_parser("node", parents=[built], help="one node's start, latency, memory")
    alone.add_argument("--rows", type=int, default=50_000_000, help="rows to stream")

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
    commands.add_parser("data", parents=[suite, scale], help="only write the data and query texts")

    trino = commands.add_parser("trino", help="run Trino with tpch, tpcds and memory catalogs")
    trino.add_argument("--port", type=int, default=21080, help="default: %(default)s")
    return parser


def _engines(text: str) -> list[str]:
    names = text.split(",")
    if unknown := [name for name in names if name not in ENGINES]:
        raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(ENGINES)}")
    return names


def _numbers(text: str) -> list[int]:
    return sorted({int(number) for number in text.split(",")})


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
