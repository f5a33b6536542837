"""How many connections a server may keep, so that it can still open its own files."""

_WANTED_FILES = 10_240  # the most that macOS grants
_OWN_FILES = 256
_MOST_CONNECTIONS = 50_000


def room_for_connections() -> int:
    """Raises this process's limit of open files if it is low, and returns a bound below it."""
    try:
        import resource
    except ImportError:  # Windows has no such limit
        return _MOST_CONNECTIONS
    files, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if files == resource.RLIM_INFINITY:
        return _MOST_CONNECTIONS
    if files < _WANTED_FILES:
        files = _WANTED_FILES if hard == resource.RLIM_INFINITY else min(hard, _WANTED_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (files, hard))
    return min(files - min(_OWN_FILES, files // 2), _MOST_CONNECTIONS)
