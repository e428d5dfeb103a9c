"""Where runs are kept: SQLite on one host, PostgreSQL for several."""

from counterpoint.runtime.store.database import StoreError
from counterpoint.runtime.store.tables import DEFAULT_PATH, Lease, Store

__all__ = ["DEFAULT_PATH", "Lease", "Store", "StoreError"]
