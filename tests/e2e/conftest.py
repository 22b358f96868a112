"""Fixtures for tests that drive the binary. A missing binary or service fails, never skips."""

import os
import re
import shutil
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import pytest

from bench import sales, services
from bench.cluster import COORDINATOR_DEFAULTS, FILES_CATALOG, Cluster
from bench.group import Group
from bench.statement import Caller
from database_source import CATALOGS as DATABASE_CATALOGS

# Set before any AWS client or child process starts, so that none looks elsewhere for credentials.
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID=services.S3_ACCESS_KEY,
    AWS_SECRET_ACCESS_KEY=services.S3_SECRET_KEY,
    AWS_REGION=services.S3_REGION,
)

# Otherwise a plan would depend on how long the tests before it took. `test_tuning.py` has it on.
COORDINATOR_DEFAULTS["history.tuning.enabled"] = False
# Or a plan would change whenever that ANALYZE ends. `test_check_gate.py` has it on.
COORDINATOR_DEFAULTS["check.auto-analyze"] = False

CATALOGS = {
    "files": FILES_CATALOG,
    "memory": {"connector.name": "memory"},
    "mysql": DATABASE_CATALOGS["mysql"],
    "postgresql": DATABASE_CATALOGS["postgresql"],
    "tpcds": {"connector.name": "tpcds"},
    "tpch": {"connector.name": "tpch"},
}


@cache
def lane(file):
    """Files that name a database take turns, since some list its sessions or purge its log."""
    text = file.read_text()
    return "databases" if re.search("(?i)mysql|postgresql|doc_world", text) else file.stem


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.xdist_group(lane(item.path)))


@pytest.fixture(scope="session")
def binary():
    path = Path(os.environ.get("TRIBUTARY_BIN", ""))
    if not path.is_file():
        pytest.fail("set TRIBUTARY_BIN to the tributary binary, or use tests/run", pytrace=False)
    return path.resolve()


@pytest.fixture(scope="session")
def cluster(binary, tmp_path_factory):
    """A coordinator and two workers with `CATALOGS`, shared by all tests: leave it running."""
    folder = tmp_path_factory.mktemp("cluster")
    with Cluster(binary, folder, CATALOGS, workers=2, config={"postgres.port": 0}) as running:
        yield running


@pytest.fixture
def start_cluster(binary, tmp_path_factory):
    """Starts nodes for this test alone, to be configured or harmed as it likes."""
    with ExitStack() as stack:

        def start(catalogs=CATALOGS, workers=0, config=None, trusting=True):
            folder = tmp_path_factory.mktemp("cluster")
            cluster = Cluster(binary, folder, catalogs, workers, config, trusting=trusting)
            return stack.enter_context(cluster)

        yield start


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    return sales.write(tmp_path_factory.mktemp("shop"), 400_000)


@pytest.fixture
def memory_path(tmp_path_factory):
    """A folder for a group, in memory if there is room. Only its logs are kept, on disk.

    On a disk that a compiler keeps busy, a sync can take so long that the group loses its quorum.
    """
    shared = Path("/dev/shm")
    has_room = os.access(shared, os.W_OK) and shutil.disk_usage(shared).free > 1 << 30
    kept = tmp_path_factory.mktemp("group")
    with TemporaryDirectory(prefix="tributary-", dir=shared if has_room else kept) as folder:
        yield Path(folder)
        for log in Path(folder).rglob("server.log"):
            shutil.copy(log, kept / "-".join(log.relative_to(folder).parts))


@pytest.fixture
def start_group(binary, shop, memory_path):
    """Starts coordinators that share a store, with the catalogs `shop` and `memory`."""
    catalogs = {**shop.catalogs, "memory": CATALOGS["memory"]}
    with ExitStack() as stack:

        def start(coordinators=3, workers=0, config=None, files=None):
            folder = Path(mkdtemp(prefix="group-", dir=memory_path))
            group = Group(binary, folder, catalogs, coordinators, workers, config)
            for node in group.coordinators:
                (folder / node).mkdir()
                for name, text in (files or {}).items():
                    (folder / node / name).parent.mkdir(exist_ok=True)
                    (folder / node / name).write_text(text)
            return stack.enter_context(group)

        yield start


@pytest.fixture
def call():
    """Makes clients that show each page, for servers to try in turn."""
    with ExitStack() as stack:
        yield lambda *servers, **options: stack.enter_context(closing(Caller(servers, **options)))


@pytest.fixture
def mysql():
    with services.connect_mysql() as connection:
        yield connection


@pytest.fixture
def postgresql():
    with services.connect_postgresql() as connection:
        yield connection


@pytest.fixture
def s3():
    with closing(services.s3_client()) as client:
        yield client
