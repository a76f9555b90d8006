# Set-up steps that the other scripts share. Source it from the repository's root.

fail() {
    echo "Error: $*" >&2
    exit 1
}

# Installs those of the Debian packages that are missing.
need_packages() {
    local package missing=() as_root=()
    command -v dpkg-query >/dev/null || {
        echo "This is not a Debian system. Make sure that it has its equivalents of: $*" >&2
        return 0
    }
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || as_root=(sudo)
    echo "Installing ${missing[*]}" >&2
    "${as_root[@]}" apt-get update -qq &&
        "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
            "${missing[@]}" >/dev/null ||
        fail "could not install ${missing[*]}. Install them, and run this again."
}

# For the tests that run as root. Only the programs are needed, so no service is started.
need_docker_tools() {
    ((EUID == 0)) || return 0
    local policy=/usr/sbin/policy-rc.d
    if [[ -e $policy ]]; then
        need_packages docker.io docker-registry debootstrap iproute2
    else
        (
            trap 'rm -f $policy' EXIT
            printf '#!/bin/sh\nexit 101\n' >$policy && chmod +x $policy
            need_packages docker.io docker-registry debootstrap iproute2
        )
    fi
}

need_cluster_tools() {
    command -v java >/dev/null || need_packages openjdk-17-jdk-headless
    command -v git >/dev/null || need_packages git
    command -v mvn >/dev/null || need_packages maven
    [[ -x /usr/bin/python3 ]] || need_packages python3
}

# Puts .venv first on the PATH, with the package and the given extras installed in it.
need_venv() {
    local extras=$1 stamp
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null ||
        fail "python3 must be Python 3.11 or later."
    if [[ ! -x .venv/bin/pip ]]; then
        python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
        python3 -m venv .venv
    fi
    stamp=.venv/installed-$extras
    if ! cmp -s setup.cfg "$stamp"; then
        echo "Installing submarine-py[$extras] into .venv" >&2
        .venv/bin/pip install --quiet --editable ".[$extras]"
        cp setup.cfg "$stamp"
    fi
    export PATH=$PWD/.venv/bin:$PATH
}

# The agent must run on Python 3.6, which conda-forge still has.
need_old_python() {
    local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/submarine-py/python3.6 conda
    if [[ ! -x $prefix/bin/python3 ]] && conda=$(command -v micromamba mamba conda | head -n 1) && [[ $conda ]]; then
        echo "Installing Python 3.6 for the agent's tests" >&2
        "$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge python=3.6 >/dev/null
    fi
    export SUBMARINE_TEST_OLD_PYTHON=${SUBMARINE_TEST_OLD_PYTHON:-$prefix/bin/python3}
}
