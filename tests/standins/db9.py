"""db9, with a Postgres of postgres.py behind it: Db9(postgres=...). Each database has a role of its own there.

Point a client at it with DB9_API_URL and DB9_API_KEY. `databases` holds the living by id, and `created` counts all.

Written from db9's guide for agents and from Sandbank's client. Like the guide it says ACTIVE, shows a password only at
creation, and has none when `is_passwordless`; with `speaks_as_sandbank` it answers as that client expects. Two
databases may have one name, and fs9 needs its parent directories: both are guesses, on the strict side. Not served:
functions, scoped tokens, search, and files as tables.
"""

import ctypes
import json
import re
import secrets
from pathlib import Path

from .service import Service, route, timestamp
from .web import Refusal, Reply

BASE = "/customer/databases"
NAMED = {"name!": re.compile(r"\S{1,64}")}
TEMPLATE = "with_fs9"
READERS = {16: lambda text: text == "t", 20: int, 21: int, 23: int, 114: json.loads, 3802: json.loads}
BODY_BYTES_MAX = 2 << 20


def load_libpq():
    library, pointer, text, number = ctypes.CDLL("libpq.so.5"), ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int
    for name, (result, *arguments) in {
        "PQconnectdb": (pointer, text),
        "PQexec": (pointer, pointer, text),
        "PQerrorMessage": (text, pointer),
        "PQcmdStatus": (text, pointer),
        "PQcmdTuples": (text, pointer),
        "PQntuples": (number, pointer),
        "PQnfields": (number, pointer),
        "PQfname": (text, pointer, number),
        "PQftype": (number, pointer, number),
        "PQgetisnull": (number, pointer, number, number),
        "PQgetvalue": (text, pointer, number, number),
        "PQclear": (None, pointer),
        "PQfinish": (None, pointer),
    }.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


class Db9(Service):
    postgres = None
    is_passwordless = False
    speaks_as_sandbank = False
    fails_to_create = False

    def __init__(self, **settings):
        self.databases, self.libpq = {}, load_libpq()
        super().__init__(**settings)
        self.environment = {"DB9_API_URL": self.url, "DB9_API_KEY": self.key}
        if not self.postgres.run(f"SELECT 1 FROM pg_database WHERE datname = '{TEMPLATE}'"):
            self.postgres.run(f"CREATE DATABASE {TEMPLATE}")
            self.postgres.run(Path(__file__).with_name("fs9.sql").read_text(), TEMPLATE)

    @property
    def alive(self):
        return len(self.databases)

    def error_body(self, refusal, request):
        return {"message": refusal.message}

    def database(self, name):
        if name not in self.databases:
            raise Refusal(404, "Database not found")
        return self.databases[name]

    def address(self, row):
        return {"host": "127.0.0.1", "port": self.postgres.port, "database": row.id}

    def show(self, row, is_new=False):
        shown = {"id": row.id, "name": row.name, "state": row.state, "created_at": timestamp(row.created_at)}
        place = f"127.0.0.1:{self.postgres.port}/{row.id}"
        if self.speaks_as_sandbank:
            shown["state"] = {"ACTIVE": "ready", "CREATING": "creating"}.get(row.state, "error")
            shown |= {**self.address(row), "username": row.user, "password": row.password}
            return shown | {"connection_string": f"postgresql://{row.user}:{row.password}@{place}"}
        if is_new and not self.is_passwordless:
            shown |= {"admin_user": "admin", "admin_password": row.password}
        return shown | {"connection_string": f"postgresql://{row.user}@{place}"}

    def add(self, request, parent=None):
        name, key = request.json(NAMED)["name"], f"t{secrets.token_hex(6)}"
        user, password = f"{key}.admin", secrets.token_hex(12)
        self.postgres.add_database(key, user, password, parent.id if parent else TEMPLATE)
        if parent:
            self.postgres.run(f'GRANT "{parent.user}" TO "{user}"')
        with self.lock:
            self.created += 1
            row = self.record(self.databases, key, name=name, user=user, password=password, has_fs9=False)
            self.move(row, "CREATING", "CREATE_FAILED" if self.fails_to_create else "ACTIVE")
        return Reply(201, self.show(row, is_new=True))

    @route(f"POST {BASE}")
    def create(self, request):
        return self.add(request)

    @route(f"POST {BASE}/{{id}}/branch")
    def branch(self, request, name):
        return self.add(request, self.active(name))

    @route(f"GET {BASE}")
    def list_databases(self, request):
        with self.lock:
            return [self.show(row) for row in self.databases.values()]

    @route(f"GET {BASE}/{{id}}")
    def get(self, request, name):
        return self.show(self.database(name))

    @route(f"DELETE {BASE}/{{id}}")
    def delete(self, request, name):
        self.postgres.run(f"DROP DATABASE {self.database(name).id} WITH (FORCE)")
        del self.databases[name]

    @route(f"POST {BASE}/{{id}}/connect-token")
    def lend(self, request, name):
        request.json({"role": {"admin"}})
        row = self.active(name)
        return {**self.address(row), "user": row.user, "token": row.password}

    def active(self, name):
        if (row := self.database(name)).state != "ACTIVE":
            raise Refusal(409, "Database is not active")
        return row

    @route(f"POST {BASE}/{{id}}/sql")
    def sql(self, request, name):
        if len(request.body) > BODY_BYTES_MAX:
            raise Refusal(413, "Request too large")
        return self.run(self.active(name), request.json({"query!": str})["query"])

    def run(self, row, query):
        """What the route answers, with status 200 even for an error."""
        nothing = {"columns": [], "rows": [], "row_count": 0}
        if query == "CREATE EXTENSION IF NOT EXISTS fs9":
            row.has_fs9 = True
            return {**nothing, "command": "CREATE EXTENSION"}
        if "extensions.fs9(" in query and not row.has_fs9:
            return {**nothing, "command": "ERROR", "error": "unsupported table-valued function: fs9"}
        place = f"host={self.postgres.directory} port={self.postgres.port} dbname={row.id} user={row.user}"
        connection = self.libpq.PQconnectdb(f"{place} client_encoding=UTF8".encode())
        result = self.libpq.PQexec(connection, query.encode())
        complaint = self.libpq.PQerrorMessage(connection).decode().strip()
        answer = {**nothing, "command": "ERROR", "error": complaint} if complaint else self.read(result)
        self.libpq.PQclear(result)
        self.libpq.PQfinish(connection)
        return answer

    def read(self, result):
        libpq = self.libpq

        def cell(row, column):
            read = READERS.get(libpq.PQftype(result, column), str)
            return (
                None if libpq.PQgetisnull(result, row, column) else read(libpq.PQgetvalue(result, row, column).decode())
            )

        columns = range(libpq.PQnfields(result))
        names = [libpq.PQfname(result, column).decode() for column in columns]
        return {
            "columns": names if self.speaks_as_sandbank else [{"name": name} for name in names],
            "rows": [[cell(row, column) for column in columns] for row in range(libpq.PQntuples(result))],
            "row_count": int(libpq.PQcmdTuples(result) or 0),
            "command": libpq.PQcmdStatus(result).decode(),
        }
