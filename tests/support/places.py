"""Empty places on real servers, and what their owner can do behind heldout's back.

Every kind of place has these, which use the store's own tools and never heldout:

- `plain_copy()` returns a new place that holds a copy.
- `back_up()` returns a backup, and `restore(backup)` drops the store and puts that backup under
  the same names. A folder must have no write in progress while it is copied.
"""

import secrets
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

KINDS = "folder", "postgresql", "s3"


class Folder:
    kind = "folder"

    def __init__(self, parent):
        self.url = str(Path(parent) / f"ledger-{secrets.token_hex(4)}")

    def sql(self, statement):
        with closing(sqlite3.connect(f"{self.url}/ledger.sqlite3")) as connection, connection:
            return connection.execute(statement).fetchall()

    def delete_tail(self):
        self.sql("DELETE FROM commits WHERE size = (SELECT max(size) FROM commits)")
        self.sql("DELETE FROM events WHERE position > (SELECT max(size) FROM commits)")

    def edit(self, old, new):
        self.sql(f"UPDATE events SET body = CAST(replace(body, '{old}', '{new}') AS BLOB)")

    def spoil_artifact(self, address):
        Path(self.url, "artifacts", address).write_bytes(b"spoilt")

    def copy_to(self, other):
        shutil.copytree(self.url, other.url)

    def plain_copy(self):
        copy = Folder(Path(self.url).parent)
        subprocess.run(["cp", "-a", self.url, copy.url], check=True)
        return copy

    def back_up(self):
        return self.plain_copy()

    def restore(self, backup):
        shutil.rmtree(self.url)
        subprocess.run(["cp", "-a", backup.url, self.url], check=True)


class Schema:
    kind = "postgresql"

    def __init__(self, server, name=None):
        self.server, self.name = server, name or f"ledger_{secrets.token_hex(4)}"
        self.url = f"{server}?schema={self.name}"

    def sql(self, statement, *values):
        import psycopg

        with psycopg.connect(self.server, autocommit=True) as connection:
            cursor = connection.execute(statement.replace("{s}", self.name), values or None)
            return cursor.fetchall() if cursor.description else None

    def delete_tail(self):
        self.sql("DELETE FROM {s}.commits WHERE size = (SELECT max(size) FROM {s}.commits)")

    def edit(self, old, new):
        text = "replace(convert_from(events, 'UTF8'), %s, %s)"
        self.sql(f"UPDATE {{s}}.commits SET events = convert_to({text}, 'UTF8')", old, new)

    def spoil_artifact(self, address):
        self.sql("UPDATE {s}.artifacts SET data = 'spoilt' WHERE address = %s", address)

    def copy_to(self, other):
        other.sql("CREATE SCHEMA {s}")
        for table in ("home", "commits", "artifacts", "set_aside"):
            other.sql(f"CREATE TABLE {{s}}.{table} AS TABLE {self.name}.{table}")

    def plain_copy(self, server=None):
        """On another server the copy has the same names, and on this one another schema."""
        from support.servers import run_postgresql_tool

        copy = Schema(server, self.name) if server else Schema(self.server)
        script = self._dump("--format=plain").replace(self.name.encode(), copy.name.encode())
        run_postgresql_tool("psql", "-X", "--set=ON_ERROR_STOP=1", copy.server, input=script)
        return copy

    def back_up(self):
        return self._dump("--format=custom")

    def restore(self, backup):
        self.sql("DROP SCHEMA IF EXISTS {s} CASCADE")
        self.pg_restore(backup)

    def pg_restore(self, backup, *options):
        from support.servers import run_postgresql_tool

        run_postgresql_tool("pg_restore", f"--dbname={self.server}", *options, input=backup)

    def _dump(self, form):
        from support.servers import run_postgresql_tool

        return run_postgresql_tool("pg_dump", form, f"--schema={self.name}", self.server)


class Prefix:
    kind = "s3"

    def __init__(self, endpoint, versioned=False, bucket=None, **options):
        from support.servers import s3_client

        self.endpoint, self.client = endpoint, s3_client(endpoint)
        self.bucket, self.prefix = bucket or f"sample-{secrets.token_hex(6)}", "team/ledger/"
        self.url = f"s3://{self.bucket}/team/ledger"
        self.call("create_bucket", **options)
        if versioned:
            self.call("put_bucket_versioning", VersioningConfiguration={"Status": "Enabled"})

    def call(self, operation, key=None, **parameters):
        parameters |= {"Key": self.prefix + key} if key else {}
        return getattr(self.client, operation)(Bucket=self.bucket, **parameters)

    def keys(self, folder=""):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=self.prefix + folder)
        return [row["Key"].removeprefix(self.prefix) for row in pages.search("Contents[]") if row]

    def get(self, key):
        return self.call("get_object", key)["Body"].read()

    def put(self, key, data):
        self.call("put_object", key, Body=data)

    def delete_tail(self):
        self.call("delete_object", self.keys("commits/")[-1])

    def edit(self, old, new):
        for key in self.keys("commits/"):
            if old.encode() in (data := self.get(key)):
                self.put(key, data.replace(old.encode(), new.encode()))

    def spoil_artifact(self, address):
        self.put(f"artifacts/{address}", b"spoilt")

    def copy_to(self, other):
        for key in self.keys():
            other.put(key, self.get(key))

    def plain_copy(self, endpoint=None):
        """On another server the copy has the same names, and on this one another bucket."""
        copy = Prefix(endpoint, bucket=self.bucket) if endpoint else Prefix(self.endpoint)
        copy.restore(self.back_up())
        return copy

    def back_up(self):
        return {key: self.get(key) for key in self.keys()}

    def restore(self, backup):
        """Old versions are dropped too. This waits for the clock's next second."""
        if self.call("get_bucket_versioning").get("Status"):
            pages = self.client.get_paginator("list_object_versions").paginate(Bucket=self.bucket, Prefix=self.prefix)
            for row in list(pages.search("[Versions, DeleteMarkers][]")):
                if row:
                    self.call("delete_object", Key=row["Key"], VersionId=row["VersionId"])
        for key in self.keys():
            self.call("delete_object", key)
        # S3 gives times in whole seconds, and only a test restores a store in its first second.
        time.sleep(1.01 - time.time() % 1)
        for key, data in backup.items():
            self.put(key, data)
