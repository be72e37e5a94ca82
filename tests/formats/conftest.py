import json

import pytest

from workbench.formats.importing import import_paths
from workbench.store.sessions import Store


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "sessions.db")
    yield store
    store.close()


@pytest.fixture
def take(store, tmp_path):
    """Imports rows, or a file's bytes, and gives the new recordings and the problems."""

    def take(*values, name="rows.jsonl"):
        path = tmp_path / name
        lines = (each if isinstance(each, str) else json.dumps(each, ensure_ascii=False) for each in values)
        path.write_bytes(values[0] if isinstance(values[0], bytes) else "".join(f"{x}\n" for x in lines).encode())
        done = import_paths(store, [path])
        return list(map(store.load, done.added)), [(each.line, each.message) for each in done.problems]

    return take
