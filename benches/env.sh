# Sourced by the test and benchmark scripts: where their files live, and how their tools arrive.
# shellcheck shell=bash

REPO=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export TRIBUTARY_TEST_HOME=${TRIBUTARY_TEST_HOME:-/var/tmp/tributary-test}
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/tributary/target}

# No AWS client may look for credentials or a region anywhere but here.
export AWS_EC2_METADATA_DISABLED=true AWS_REGION=us-east-1
export AWS_ACCESS_KEY_ID=testkey AWS_SECRET_ACCESS_KEY=testsecret
unset AWS_PROFILE AWS_SESSION_TOKEN

die() {
    echo "error: $*" >&2
    exit 1
}

# install_tool NAME PACKAGE...: puts conda-forge packages in tools/NAME, once.
install_tool() {
    local prefix=$TRIBUTARY_TEST_HOME/tools/$1
    shift
    [[ -f $prefix/.installed && $(<"$prefix/.installed") == "$*" ]] && return
    command -v micromamba >/dev/null ||
        die "micromamba is needed to install $* from conda-forge; install it and put it on PATH"
    echo "installing $*" >&2
    rm -rf "$prefix"
    micromamba create --yes --quiet --prefix "$prefix" --override-channels -c conda-forge "$@" >&2
    echo "$*" >"$prefix/.installed"
}

# install_debian NAME PACKAGE...: unpacks Debian's packages in tools/NAME, once. It needs no root.
install_debian() {
    local prefix=$TRIBUTARY_TEST_HOME/tools/$1 package
    shift
    [[ -f $prefix/.installed && $(<"$prefix/.installed") == "$*" ]] && return
    command -v apt-get >/dev/null || die "apt-get is needed to fetch $*"
    echo "installing $*" >&2
    rm -rf "$prefix"
    mkdir -p "$prefix/apt/lists/partial"
    local apt=(apt-get -qq -o "Dir::State::Lists=$prefix/apt/lists" -o "Dir::Cache=$prefix/apt"
        -o "APT::Sandbox::User=$(id -un)")
    (cd "$prefix/apt" && "${apt[@]}" update && "${apt[@]}" download "$@") >&2
    for package in "$prefix"/apt/*.deb; do dpkg --extract "$package" "$prefix"; done
    rm -rf "$prefix/apt"
    echo "$*" >"$prefix/.installed"
}

# install_venv NAME PINS: makes the Python environment NAME, or brings it up to date.
install_venv() {
    local venv=$TRIBUTARY_TEST_HOME/$1 pins=$2
    cmp -s "$pins" "$venv/requirements.txt" && return
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
        die "Python 3.11 or later is needed, as python3"
    echo "installing Python packages in $venv" >&2
    python3 -m venv "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check -r "$pins" >&2
    cp "$pins" "$venv/requirements.txt"
}

# Puts the tests' pinned Python environment first on PATH.
use_venv() {
    install_venv venv "$REPO/tests/requirements.txt"
    export PATH=$TRIBUTARY_TEST_HOME/venv/bin:$PATH
}
