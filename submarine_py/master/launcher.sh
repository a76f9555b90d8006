#!/bin/sh
# Finds a Python for the agent or the master, whose zip archive follows this script in the same file.
probe='import sys; sys.version_info >= (3, 6) or sys.exit(1); import ssl'
for python in ./__submarine_layer_0/bin/python3 ./__submarine_layer_0/*/bin/python3 python3 python /usr/bin/python3 \
    /usr/libexec/platform-python ./__submarine_python/bin/python3 ./__submarine_python/*/bin/python3; do
    # -I: the job's PYTHONPATH and PYTHONHOME are not for the agent.
    if "$python" -I -S -c "$probe" >/dev/null 2>&1; then
        # One malloc arena keeps the agent's threads clear of YARN's virtual memory limit.
        MALLOC_ARENA_MAX=1 exec "$python" -I -S "$0" "$@"
    fi
done
echo "submarine: this container has no Python 3.6 or later with the ssl module, which its agent needs." >&2
echo "Give the job an environment with --python or --python-env, or run: submarine install-python" >&2
exit 86
