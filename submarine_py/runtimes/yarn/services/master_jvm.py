"""The JVM options of YARN's service master, which does little work, so that its start-up time is what counts."""

SITE_OPTIONS_KEY = "yarn.service.am.java.opts"
_OURS = (
    "-XX:+IgnoreUnrecognizedVMOptions",
    "--add-opens=java.base/java.lang=ALL-UNNAMED",
    "-XX:TieredStopAtLevel=1",
    # By default these two reserve over 1 GiB, and YARN's check of virtual memory then kills the master.
    "-XX:CompressedClassSpaceSize=64m",
    "-XX:ReservedCodeCacheSize=48m",
    # Makes the serial collector the default. Naming it would clash with one that the site names.
    "-XX:+NeverActAsServerClassMachine",
)


def options(site_options: str, may_have_slash: bool = True) -> str:
    """The site's own come last, and so win."""
    ours = [option for option in _OURS if may_have_slash or "/" not in option]
    return " ".join([*ours, site_options]).strip()
