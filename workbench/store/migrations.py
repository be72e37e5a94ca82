"""The database's schema, as migrations. Add to the end, raise VERSION, and never edit one that was released."""

from __future__ import annotations

from sqlite_utils import Database, Migrations

from workbench.store.search import separated

migrations = Migrations("workbench")


@migrations()
def create_sessions(db: Database) -> None:
    db.executescript(
        """
        CREATE TABLE blobs (digest TEXT PRIMARY KEY, json TEXT NOT NULL);
        CREATE TABLE sessions (
            number INTEGER PRIMARY KEY AUTOINCREMENT,
            id TEXT NOT NULL UNIQUE,
            created_at TEXT NOT NULL,
            target TEXT NOT NULL,
            options TEXT NOT NULL,
            scenario TEXT,
            seed NOT NULL,  -- no type: an integer, or its digits where it is too large for one
            hash_seed INTEGER NOT NULL,
            fingerprint TEXT NOT NULL,
            outcome TEXT NOT NULL,
            reward REAL,
            rewards TEXT,
            terminated INTEGER NOT NULL,
            truncated INTEGER NOT NULL,
            step_count INTEGER NOT NULL,
            origin TEXT NOT NULL,
            agent TEXT,
            parent TEXT,
            fork_step INTEGER,
            previous TEXT,
            imported INTEGER NOT NULL,
            note TEXT NOT NULL,
            tags TEXT NOT NULL,
            description TEXT NOT NULL REFERENCES blobs (digest),
            first_state TEXT NOT NULL REFERENCES blobs (digest),
            owner TEXT
        );
        CREATE INDEX sessions_by_target ON sessions (target, number);
        CREATE INDEX sessions_by_parent ON sessions (parent) WHERE parent IS NOT NULL;
        CREATE INDEX sessions_by_description ON sessions (description);
        CREATE INDEX sessions_by_first_state ON sessions (first_state);
        CREATE INDEX sessions_running ON sessions (owner) WHERE outcome = 'running';
        CREATE TABLE steps (
            session TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
            step INTEGER NOT NULL,
            action TEXT,
            observation TEXT,
            reward REAL,
            terminated INTEGER NOT NULL,
            truncated INTEGER NOT NULL,
            terms TEXT,
            changes TEXT,
            error TEXT,
            duration REAL NOT NULL,
            extra TEXT,
            PRIMARY KEY (session, step)
        );
        CREATE TABLE grades (
            number INTEGER PRIMARY KEY,
            session TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
            created_at TEXT NOT NULL,
            grader TEXT NOT NULL,
            fingerprint TEXT NOT NULL,
            "group" TEXT,
            outcome TEXT NOT NULL,
            reward REAL,
            terms TEXT NOT NULL,
            detail TEXT
        );
        CREATE INDEX grades_by_session ON grades (session);
        CREATE VIRTUAL TABLE search USING fts5 (text, tokenize = 'unicode61 remove_diacritics 2');
        PRAGMA user_version = 1;
        """
    )


@migrations()
def index_text_without_spaces(db: Database) -> None:
    db.execute("PRAGMA user_version = 2")
    outdated = [rowid for rowid, text in db.execute("SELECT rowid, text FROM search") if separated(text) != text]
    for rowid in outdated:
        (text,) = db.execute("SELECT text FROM search WHERE rowid = ?", [rowid]).fetchone()
        db.execute("UPDATE search SET text = ? WHERE rowid = ?", [separated(text), rowid])


@migrations()
def add_runs_and_summaries(db: Database) -> None:
    # The last three columns repeat what the steps say, and are filled when a query first needs them.
    db.executescript(
        """
        ALTER TABLE sessions ADD COLUMN run TEXT;
        ALTER TABLE sessions ADD COLUMN train_step INTEGER;
        ALTER TABLE sessions ADD COLUMN "group" TEXT;
        ALTER TABLE sessions ADD COLUMN terms TEXT;
        ALTER TABLE sessions ADD COLUMN calls TEXT;
        ALTER TABLE sessions ADD COLUMN path TEXT;
        CREATE INDEX sessions_by_run ON sessions (run, number) WHERE run IS NOT NULL;
        CREATE INDEX sessions_to_summarise ON sessions (number) WHERE terms IS NULL;
        PRAGMA user_version = 3;
        """
    )
