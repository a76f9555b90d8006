#!/bin/sh
# Finds a Python for the agent or the master, whose zip archive follows this script in the same file.
probe='import sys; sys.version_info >= (3, 6) or sys.exit(1); import ssl'
for python in ./__submarine_env/bin/python3 ./__submarine_env/*/bin/python3 python3 python /usr/bin/python3 \
    /usr/libexec/platform-python ./__submarine_python/bin/python3 ./__submarine_python/*/bin/python3; do
    # -I: the job's PYTHONPATH and PYTHONHOME are not for the agent.
    if "$python" -I -S -c "$probe" >/dev/null 2>&1; then
        # One malloc arena keeps the agent's threads clear of YARN's virtual memory limit.
        MALLOC_ARENA_MAX=1 exec "$python" -I -S "$0" "$@"
    fi
done
# A master on a node with no Python fetches the job's own, with the node's Hadoop.
if [ -n "$SUBMARINE_ENV_ARCHIVE" ] && mkdir __submarine_env 2>/dev/null; then
    # These keep the JVM within the container's physical and virtual memory.
    small='-Xmx64m -XX:CompressedClassSpaceSize=32m -XX:ReservedCodeCacheSize=32m -XX:+NeverActAsServerClassMachine'
    MALLOC_ARENA_MAX=1 JAVA_TOOL_OPTIONS="$JAVA_TOOL_OPTIONS $small" \
        "${HADOOP_COMMON_HOME:-$HADOOP_HOME}/bin/hadoop" fs -get "$SUBMARINE_ENV_ARCHIVE" environment &&
        tar -xf environment -C __submarine_env && exec /bin/sh "$0" "$@"
fi
echo "submarine: this container has no Python 3.6 or later with the ssl module, which its agent needs." >&2
echo "Use an image that has one, ship one with --python_env, or run: submarine install-python" >&2
exit 86
