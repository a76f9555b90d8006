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

# Only their programs are needed, so as root no service is started.
need_server_packages() {
    local policy=/usr/sbin/policy-rc.d
    if [[ -e $policy ]] || ((EUID != 0)); then
        need_packages "$@"
    else
        (
            trap 'rm -f $policy' EXIT
            printf '#!/bin/sh\nexit 101\n' >$policy && chmod +x $policy
            need_packages "$@"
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
    local extras=$1 extra
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null ||
        fail "python3 must be Python 3.11 or later."
    if [[ ! -x .venv/bin/pip ]]; then
        python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
        python3 -m venv .venv
    fi
    for extra in ${extras//,/ }; do
        if ! cmp -s setup.cfg ".venv/installed-$extra"; then
            echo "Installing submarine-py[$extra] into .venv" >&2
            .venv/bin/pip install --quiet --editable ".[$extra]"
            cp setup.cfg ".venv/installed-$extra"
        fi
    done
    # As a plain install does. Where PYTHONDONTWRITEBYTECODE is set, each command would compile the package anew.
    .venv/bin/python -m compileall -q submarine_py
    export PATH=$PWD/.venv/bin:$PATH
}

# Makes an environment of conda-forge's packages in the cache. With no conda, the tests that need it say so.
need_conda_env() {
    local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/submarine-py/$1 conda
    shift
    conda=$(command -v micromamba || command -v mamba || command -v conda) || return 0
    if [[ ! -e $prefix/.whole ]]; then
        echo "Installing $* from conda-forge" >&2
        rm -rf "$prefix"
        "$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >/dev/null
        touch "$prefix/.whole"
    fi
}

# Adds wheels from PyPI to such an environment, where conda-forge has no builds of them that fit.
need_wheels() {
    local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/submarine-py/$1
    shift
    if [[ -e $prefix/.whole && ! -e $prefix/.wheels ]]; then
        echo "Installing $* into $prefix" >&2
        "$prefix/bin/python3" -m pip install --quiet "$@"
        touch "$prefix/.wheels"
    fi
}

need_data_env() {
    need_conda_env data python=3.11 pip pytorch-cpu lightning pandas pyarrow datasets scikit-learn optuna distributed
    need_wheels data "pandas>=3.1"
}

need_engines_env() {
    need_conda_env engines python=3.11 pip pytorch-cpu
    need_wheels engines lightning transformers accelerate deepspeed xgboost-cpu distributed "ray[default]" jupyterlab
}
