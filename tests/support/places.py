"""Empty places on real servers, and what their owner can do behind heldout's back."""

import secrets
import shutil
import sqlite3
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


class Schema:
    kind = "postgresql"

    def __init__(self, server):
        self.server, self.name = server, f"ledger_{secrets.token_hex(4)}"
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


class Prefix:
    kind = "s3"

    def __init__(self, endpoint, versioned=False, **options):
        from support.servers import s3_client

        self.endpoint, self.client = endpoint, s3_client(endpoint)
        self.bucket, self.prefix = f"sample-{secrets.token_hex(6)}", "team/ledger/"
        self.url = f"s3://{self.bucket}/team/ledger"
        self.call("create_bucket", **options)
        if versioned:
            self.call("put_bucket_versioning", VersioningConfiguration={"Status": "Enabled"})

    def call(self, operation, key=None, **parameters):
        parameters |= {"Key": self.prefix + key} if key else {}
        return getattr(self.client, operation)(Bucket=self.bucket, **parameters)

    def keys(self, folder=""):
        pages = self.client.get_paginator("list_objects_v2").paginate(
            Bucket=self.bucket, Prefix=self.prefix + folder
        )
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
