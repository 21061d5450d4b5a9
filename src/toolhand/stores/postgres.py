"""The store for many machines: three tables in Postgres, and an advisory lock for each held conversation."""

from __future__ import annotations

from hashlib import blake2b

from toolhand.errors import StoreError, UsageError
from toolhand.stores import FORMAT, Claim, Store, Summary, busy
from toolhand.stores.postgres_pool import Lock, pool_for

_COLUMNS = {
    "toolhand_format": ["version"],
    "toolhand_conversations": ["key", "id", "root", "nonce", "length", "status", "title", "updated"],
    "toolhand_entries": ["conversation", "number", "entry"],
}
_FIND = """
    SELECT nspname, relname, array_agg(attname::text ORDER BY attnum)
    FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    LEFT JOIN pg_attribute ON attrelid = pg_class.oid AND attnum > 0 AND NOT attisdropped
    WHERE relname = ANY(%(names)s) AND nspname = ANY(current_schemas(false))
    GROUP BY nspname, relname ORDER BY array_position(current_schemas(false), nspname)
"""
# Statements sent together are one transaction. A title is bytes because text cannot hold a NUL.
_CREATE = f"""
    SELECT pg_advisory_xact_lock(1953460076, 1751215716);
    CREATE TABLE toolhand_format (version integer PRIMARY KEY);
    INSERT INTO toolhand_format VALUES ({FORMAT});
    CREATE TABLE toolhand_conversations (
        key bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, id text COLLATE "C" NOT NULL UNIQUE,
        root text COLLATE "C", nonce text NOT NULL, length integer NOT NULL,
        status text NOT NULL, title bytea NOT NULL, updated double precision NOT NULL
    );
    CREATE INDEX ON toolhand_conversations (root) WHERE root IS NOT NULL;
    CREATE INDEX ON toolhand_conversations (updated) WHERE root IS NULL;
    CREATE TABLE toolhand_entries (
        conversation bigint REFERENCES toolhand_conversations ON DELETE CASCADE, number integer, entry bytea NOT NULL,
        PRIMARY KEY (conversation, number)
    )
"""
_APPEND = """
    WITH head AS ({} RETURNING key), added AS (
        INSERT INTO toolhand_entries SELECT key, %(start)s + place - 1, entry
        FROM head, unnest(%(rows)b::bytea[]) WITH ORDINALITY AS given (entry, place)
    ) SELECT key FROM head
"""
_BEGIN = _APPEND.format("""
    INSERT INTO toolhand_conversations (id, root, nonce, length, status, title, updated)
    VALUES (%(id)s, %(root)s, %(nonce)s, %(length)s, %(status)s, %(title)s, %(updated)s) ON CONFLICT (id) DO NOTHING
""")
_EXTEND = _APPEND.format("""
    UPDATE toolhand_conversations SET length = %(length)s, status = %(status)s, title = %(title)s, updated = %(updated)s
    WHERE id = %(id)s AND nonce = %(nonce)s AND length = %(start)s
""")
_READ = """
    SELECT nonce, length, entry FROM toolhand_conversations LEFT JOIN toolhand_entries
    ON conversation = key AND number >= CASE WHEN nonce = %(nonce)s THEN %(start)s ELSE 0 END
    WHERE id = %(id)s ORDER BY number LIMIT %(limit)s
"""
_LIST = """
    SELECT id, status, title, updated FROM toolhand_conversations WHERE root IS NULL
    ORDER BY updated DESC LIMIT %(limit)s
"""
_IS_HELD = """
    SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND granted AND objsubid = 1
    AND (classid::bigint << 32 | objid::bigint) = %(key)s
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""


class PostgresStore(Store):
    """It connects on first use, and then makes its tables unless `create` is false."""

    def __init__(self, url: str, create: bool = True) -> None:
        self._pool, self._create = pool_for(url), create
        self._schema: str | None = None

    def claim(self, id: str, root: str | None = None) -> Claim:
        if lock := self._pool.lock(self._key(id)):
            return _Claim(self, lock, id, root)
        raise busy()

    def is_held(self, id: str) -> bool:
        return bool(self._pool.query(_IS_HELD, {"key": self._key(id)}))

    def read(self, id: str, nonce: str, start: int, limit: int | None = None) -> tuple[str | None, list[bytes]]:
        self._open()
        found = self._pool.query(_READ, {"id": id, "nonce": nonce, "start": start, "limit": limit})
        if not found:
            return None, []
        stored, length, _ = found[0]
        rows = [entry for _, _, entry in found if entry is not None]
        if len(rows) != min(max(0, length - (start if stored == nonce else 0)), limit or length):
            raise StoreError(f"Entries of conversation {id!r} are missing. Restore the store from a backup.")
        return stored, rows

    def summaries(self, limit: int | None = None) -> list[Summary]:
        self._open()
        return [
            Summary(id, status, title.decode(errors="surrogatepass"), updated)
            for id, status, title, updated in self._pool.query(_LIST, {"limit": limit})
        ]

    def close(self) -> None:
        self._pool.close()

    def _key(self, id: str) -> int:
        """Locks belong to a whole database, whose schemas may each have a store."""
        name = f"{self._open()}\0{id}".encode(errors="surrogatepass")
        return int.from_bytes(blake2b(name, digest_size=8, person=b"toolhand").digest()) >> 1

    def _open(self) -> str:
        """The schema that has the tables."""
        self._schema = self._schema or self._find() or self._make()
        return self._schema

    def _find(self) -> str | None:
        found = self._pool.query(_FIND, {"names": [*_COLUMNS]})
        if not found:
            return None
        schema: str = found[0][0]
        tables = {table: columns for where, table, columns in found if where == schema}
        versions = []
        if "version" in tables.get("toolhand_format", ()):
            versions = [version for (version,) in self._pool.query("SELECT version FROM toolhand_format")]
        if newer := [version for version in versions if isinstance(version, int) and version > FORMAT]:
            raise UsageError(
                f"This store has format {newer[0]}, newer than this toolhand's {FORMAT}. Upgrade toolhand."
            )
        if versions != [FORMAT] or tables != _COLUMNS:
            raise UsageError(
                f"The tables {', '.join(tables)} in the schema {schema!r} are not a toolhand store. "
                "Use another database or schema."
            )
        return schema

    def _make(self) -> str:
        if not self._create:
            raise UsageError("There is no toolhand store in this Postgres database. Check the URL.")
        failure = StoreError("The store's new tables are not on Postgres's search_path. Check that setting.")
        try:
            self._pool.query(_CREATE)
        except StoreError as error:  # another process may have been first
            failure = error
        if schema := self._find():
            return schema
        raise failure


class _Claim(Claim):
    def __init__(self, store: PostgresStore, lock: Lock, id: str, root: str | None) -> None:
        self._store = store  # keeps the pool alive, where a fork can find it
        self._lock, self._id, self._root = lock, id, root

    def append(self, nonce: str, start: int, rows: list[bytes], summary: Summary) -> None:
        values = {
            "id": self._id,
            "root": self._root,
            "nonce": nonce,
            "start": start,
            "length": start + len(rows),
            "rows": rows,
            "status": summary.status,
            "title": summary.title.encode(errors="surrogatepass"),
            "updated": summary.updated,
        }
        if not self._lock.line.write(self._lock, _EXTEND if start else _BEGIN, values):
            raise StoreError(f"Conversation {self._id!r} was changed in the store during this run, which has stopped.")

    def delete(self) -> None:
        statement = "DELETE FROM toolhand_conversations WHERE id = %(id)s OR root = %(id)s"
        self._lock.line.write(self._lock, statement, {"id": self._id})

    def release(self) -> None:
        self._lock.line.unlock(self._lock)
