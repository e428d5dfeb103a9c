from hunter.native.conftest import bubblewrap, fixture  # noqa: F401
