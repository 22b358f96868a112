#!/usr/bin/env bash
# Real servers for the tests, on 127.0.0.1. Each starts with no data.
#
#   MySQL 8.4      port 21306  user test, password test
#   MariaDB 10.11  port 21307  user test, password test
#   PostgreSQL 17  port 21432  user test, password test, database test
#   MinIO          port 21900  keys testkey and testsecret, region us-east-1
#
# MySQL and PostgreSQL also take TLS, with a certificate for localhost in their folder's `tls`.
#
# `start` installs what is missing and leaves a running server as it is.
# `status` succeeds when all of them run.
set -euo pipefail
source "$(dirname "$0")/../benches/env.sh"

SERVICES=(mysql mariadb postgresql minio)
TOOLS=$TRIBUTARY_TEST_HOME/tools
STATE=$TRIBUTARY_TEST_HOME/services
HOST=127.0.0.1

# The command line is checked too, since a pid file can outlive its process.
running() {
    [[ -f $STATE/$1.pid ]] && grep -qsaF "$STATE/$1" "/proc/$(<"$STATE/$1.pid")/cmdline"
}

# launch NAME COMMAND...: in a session of its own, so that it outlives the caller's terminal.
launch() {
    setsid "${@:2}" </dev/null >>"$STATE/$1.log" 2>&1 &
    echo $! >"$STATE/$1.pid"
}

fail() {
    tail -n 20 "$STATE/$1.log" >&2
    die "$1 did not start; its log is $STATE/$1.log"
}

# await NAME PROBE...
await() {
    for _ in $(seq 600); do
        kill -0 "$(<"$STATE/$1.pid")" 2>/dev/null || break
        "${@:2}" >/dev/null 2>&1 && return
        sleep 0.2
    done
    fail "$1"
}

# certify DIR OPENSSL: an authority, and what it signs for a server and for the user `certified`.
certify() (
    mkdir "$1" && cd "$1"
    local request=("$2" req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365)
    local signed=(-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE)
    "${request[@]}" -subj /CN=authority -keyout ca.key -out ca.pem
    "${request[@]}" "${signed[@]}" -subj /CN=localhost -addext subjectAltName=DNS:localhost \
        -keyout server.key -out server.pem
    "${request[@]}" "${signed[@]}" -subj /CN=certified -keyout client.key -out client.pem
) 2>/dev/null

start_mysql() {
    install_tool mysql mysql-server=8.4 mysql-client=8.4
    local bin=$TOOLS/mysql/bin dir=$STATE/mysql
    certify "$dir/tls" "$bin/openssl"
    cat >"$dir/init.sql" <<SQL
CREATE USER test IDENTIFIED BY 'test';
GRANT ALL ON *.* TO test WITH GRANT OPTION;
CREATE DATABASE test;
SQL
    cat >"$dir/my.cnf" <<CNF
[mysqld]
user=$(id -un)
datadir=$dir/data
socket=$dir/socket
bind-address=$HOST
port=21306
mysqlx=OFF
ssl-ca=$dir/tls/ca.pem
ssl-cert=$dir/tls/server.pem
ssl-key=$dir/tls/server.key
local-infile=ON
character-set-server=utf8mb4
collation-server=utf8mb4_0900_ai_ci
max-connections=500
# The data is thrown away, so durability is traded for load speed.
sync-binlog=0
binlog-row-metadata=FULL
max-binlog-size=128M
binlog-expire-logs-seconds=1800
innodb-doublewrite=OFF
innodb-flush-log-at-trx-commit=0
innodb-buffer-pool-size=512M
CNF
    "$bin/mysqld" --defaults-file="$dir/my.cnf" --initialize --init-file="$dir/init.sql" \
        >>"$STATE/mysql.log" 2>&1 || fail mysql
    launch mysql "$bin/mysqld" --defaults-file="$dir/my.cnf"
    await mysql "$bin/mysql" --no-defaults --socket="$dir/socket" -utest -ptest -e 'SELECT 1'
}

# conda-forge has no MariaDB server.
start_mariadb() {
    install_debian mariadb mariadb-server-core libnuma1 liburing2
    local base=$TOOLS/mariadb/usr dir=$STATE/mariadb
    local server=(env "LD_LIBRARY_PATH=$(echo "$base"/lib/*-linux-gnu)" "$base/sbin/mariadbd"
        --no-defaults "--user=$(id -un)" "--basedir=$base" "--datadir=$dir/data"
        "--lc-messages-dir=$(dirname "$base"/share/*/english)" --character-set-server=utf8mb4
        --innodb-use-native-aio=OFF --innodb-flush-log-at-trx-commit=0)
    mkdir "$dir/data"
    {
        printf '%s;\n' 'CREATE DATABASE mysql' 'USE mysql' 'SET @auth_root_socket = NULL'
        cat "$base"/share/*/*_system_tables.sql "$base"/share/*/*_system_tables_data.sql
    } | "${server[@]}" --bootstrap >>"$STATE/mariadb.log" 2>&1 || fail mariadb
    echo "GRANT ALL ON *.* TO test IDENTIFIED BY 'test' WITH GRANT OPTION;" >"$dir/init.sql"
    launch mariadb "${server[@]}" "--socket=$dir/socket" --bind-address=$HOST --port=21307 \
        --skip-name-resolve --max-connections=500 "--init-file=$dir/init.sql"
    await mariadb "$TOOLS/mysql/bin/mysql" --no-defaults -h$HOST -P21307 -utest -ptest -e 'SELECT 1'
}

start_postgresql() {
    install_tool postgresql postgresql=17
    local bin=$TOOLS/postgresql/bin dir=$STATE/postgresql as_owner=(env)
    echo test >"$dir/password"
    certify "$dir/tls" "$bin/openssl"
    if ((EUID == 0)); then # PostgreSQL refuses to run as root.
        chown -R nobody "$dir"
        as_owner=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)
    fi
    "${as_owner[@]}" "$bin/initdb" -D "$dir/data" -U test --pwfile="$dir/password" \
        --auth=scram-sha-256 --encoding=UTF8 --locale=C.UTF-8 --no-sync \
        >>"$STATE/postgresql.log" 2>&1 || fail postgresql
    sed -i '1i hostssl all certified all cert' "$dir/data/pg_hba.conf"
    launch postgresql "${as_owner[@]}" "$bin/postgres" -D "$dir/data" -h $HOST -p 21432 -k '' \
        -c fsync=off -c max_connections=300 -c timezone=UTC -c ssl=on \
        -c "ssl_ca_file=$dir/tls/ca.pem" -c "ssl_cert_file=$dir/tls/server.pem" \
        -c "ssl_key_file=$dir/tls/server.key"
    await postgresql env PGPASSWORD=test "$bin/createdb" -h $HOST -p 21432 -U test test
}

minio_is_healthy() (
    exec 3<>/dev/tcp/$HOST/21900 &&
        printf 'GET /minio/health/cluster HTTP/1.0\r\nHost: %s\r\n\r\n' $HOST >&3 &&
        head -n 1 <&3 | grep -q ' 200 '
)

start_minio() {
    install_tool minio minio-server
    launch minio env MINIO_ROOT_USER=testkey MINIO_ROOT_PASSWORD=testsecret \
        MINIO_SITE_REGION=us-east-1 MINIO_UPDATE=off MINIO_BROWSER=off MINIO_CALLHOME_ENABLE=off \
        "$TOOLS/minio/bin/minio" server "$STATE/minio/data" --address $HOST:21900 \
        --certs-dir "$STATE/minio/certs"
    await minio minio_is_healthy
}

start() {
    running "$1" && return
    rm -rf "${STATE:?}/$1" "$STATE/$1.log"
    mkdir -p "$STATE/$1"
    "start_$1"
    echo "started $1" >&2
}

stop() {
    running "$1" || return 0
    local pid signal=TERM
    pid=$(<"$STATE/$1.pid")
    [[ $1 == postgresql ]] && signal=QUIT # On TERM it waits for its clients to leave.
    kill -s $signal "$pid"
    for _ in $(seq 150); do
        running "$1" || break
        sleep 0.2
    done
    if running "$1"; then kill -s KILL "$pid"; fi
    rm -rf "${STATE:?}/$1" "$STATE/$1.pid"
    echo "stopped $1" >&2
}

umask 022 # PostgreSQL's user must be able to reach its files.
cd /
case ${1:-} in
start | stop) for service in "${SERVICES[@]}"; do "$1" "$service"; done ;;
status) for service in "${SERVICES[@]}"; do running "$service" || exit 1; done ;;
*)
    echo "usage: $0 start|stop|status" >&2
    exit 2
    ;;
esac
