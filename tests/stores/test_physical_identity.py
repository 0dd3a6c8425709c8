"""A store's physical identity stays the same for its whole life, and no plain copy has it."""

import json
import secrets
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import heldout
from heldout.custody.reviews.review_policy import PolicySet
from heldout.stores.locations import open_ledger_store
from support import places
from support.connections import get_connection
from support.manual import blocks
from support.proxies import HttpProxy, PostgresProxy
from support.servers import PASSWORD, PostgreSQL, minio_user
from support.team import Team
from support.traffic import chatter, grow

S3_SERVERS = "TEST_S3_ENDPOINT", "TEST_GARAGE_ENDPOINT", "TEST_SEAWEEDFS_ENDPOINT"


def identity(url):
    with closing(open_ledger_store(str(url))) as store:
        return store.get_physical_store_id()


def create(place):
    with closing(open_ledger_store(place.url)) as store:
        store.create_store_if_missing()
        return store.get_physical_store_id()


def identity_after_reading(ledger):
    heldout.status(ledger)
    return get_connection(ledger).ledger_log.store.get_physical_store_id()


def switch(proxy, port):
    """Lead the same address to another server, as a failover does."""
    proxy._upstream = port
    for client in proxy._clients.copy():
        client.hang_up()


def shell(script):
    subprocess.run(script, shell=True, check=True, capture_output=True)


def test_writes_and_a_recovery_keep_it(anywhere, tmp_path):
    original = create(anywhere)
    team = Team(tmp_path, anywhere)
    grow(team, 2)
    anywhere.edit("commit 1", "commit 7")
    team.ok("store", "recover", "--yes", "--reason=a test")
    assert identity(anywhere.url) == original


def test_a_copy_and_a_restored_backup_each_have_their_own(anywhere, tmp_path):
    team = Team(tmp_path, anywhere)
    original, backup, copy = identity(anywhere.url), anywhere.back_up(), anywhere.plain_copy()
    assert identity(anywhere.url) == original
    anywhere.restore(backup)
    assert len({original, identity(copy.url), identity(anywhere.url)}) == 3
    for place in (copy, anywhere):
        team.ledger = place.url
        team.ok("verify")


def test_clients_that_knew_the_original_notice_a_restore(anywhere, tmp_path):
    team = Team(tmp_path, anywhere)
    with heldout.Ledger(anywhere.url) as earlier:
        original = identity_after_reading(earlier)
    with heldout.Ledger(anywhere.url) as running:
        assert identity_after_reading(running) == original
        anywhere.restore(anywhere.back_up())
        restored = identity(anywhere.url)
        with heldout.Ledger(team.ledger) as before_reading, heldout.Ledger(team.ledger) as later:
            assert get_connection(before_reading).ledger_log.store.get_physical_store_id() == restored
            assert identity_after_reading(later) == restored
        assert identity_after_reading(running) == restored != original


def test_an_empty_place_has_no_ledger(anywhere):
    with pytest.raises(heldout.BadInput, match="There is no ledger"):
        identity(anywhere.url)


# A folder


@pytest.fixture
def home(team):
    """The identity of the folder `ledger`."""
    return identity("ledger")


@pytest.mark.parametrize(
    "command",
    [
        "cp -r ledger copy",
        "cp -a ledger copy",
        "cp -al ledger copy",
        'cp -rs "$PWD/ledger" copy',
        "rsync -aHAX ledger/ copy",
        "tar -cf saved.tar ledger && mkdir copy && tar -xf saved.tar -C copy --strip-components=1",
    ],
)
def test_a_copied_folder_differs_even_at_the_same_path(home, needs, command):
    needs(command.split()[0])
    shell(command)
    assert identity("copy") != home
    assert identity("ledger") == home
    shell("mv ledger old && mv copy ledger")
    if "-rs" not in command:
        assert identity("ledger") != home


def test_a_folder_that_gets_the_same_inodes_again_differs(home):
    shell("cp -a ledger backup")
    seen = {home}
    for _ in range(5):
        shell("sleep 0.02 && rm -r ledger && cp -a backup ledger")
        seen.add(identity("ledger"))
    assert len(seen) == 6


def test_a_clone_and_a_branch_differ(team, home, needs):
    needs("git")
    git = "git -c user.name=sample -c user.email=sample@example.org -c commit.gpgsign=false"
    shell(f"git init -b first && git add -f ledger && {git} commit -m first && git clone . clone")
    assert identity("clone/ledger") != home
    grow(team, 1)
    shell(f"git switch -c second && {git} commit -am second")
    assert identity("ledger") == home
    shell("git switch first")
    assert identity("ledger") != home


def test_upkeep_of_a_folder_keeps_it(place):
    folder = place("folder")
    original = create(folder)
    folder.sql("VACUUM")
    folder.sql("PRAGMA wal_checkpoint(TRUNCATE)")
    shell(f"mkdir team && mv {folder.url} team/renamed && ln -s team/renamed link")
    shell("chmod -R go-rwx team && chown -R $(id -u):$(id -g) team && touch team/renamed/*")
    assert identity("team/renamed") == identity("link") == original


@pytest.mark.parametrize("mount", ["--bind", "--ro-bind"])
def test_another_user_sees_the_same_through_a_mount(home, needs, tmp_path, mount):
    needs("bwrap")
    Path("mounted").mkdir()
    sandbox = ["bwrap", "--unshare-user", "--uid", "54321", "--dev-bind", "/", "/"]
    script = (
        "from heldout.stores.locations import open_ledger_store;"
        "print(open_ledger_store('mounted').get_physical_store_id())"
    )
    command = [*sandbox, mount, "ledger", tmp_path / "mounted", sys.executable, "-c", script]
    assert subprocess.check_output(command, text=True).strip() == home


@pytest.mark.skipif(sys.platform != "linux", reason="statx is a call of Linux")
class TestBirthTimes:
    def test_it_is_what_stat_prints(self, home):
        printed = subprocess.check_output(["stat", "--format=%i@%.9W", "ledger", "ledger/ledger.sqlite3"], text=True)
        assert home == "folder {} file {}".format(*printed.replace(".", "").split())

    @pytest.mark.parametrize("statx", [None, lambda *_: 0], ids=["no statx", "no birth time"])
    def test_without_one_the_inode_alone_tells_a_copy(self, tmp_path, monkeypatch, statx):
        monkeypatch.setattr("heldout.stores.file_identity._find_libc_statx_function", lambda: statx)
        team = Team(tmp_path)
        assert identity(shutil.copytree(team.ledger, "copy")) != identity(team.ledger)
        team.ok("verify")


def test_a_running_client_reads_the_folder_that_is_now_at_its_path(team):
    with heldout.Ledger(team.ledger) as running:
        shell("cp -a ledger backup")
        before = heldout.status(running).position
        shell("mv ledger old && mv backup ledger")
        # What it has read so far is of the old folder, which the new one must not vouch for.
        with pytest.raises(heldout.StoreFailed, match="took the place"):
            get_connection(running).ledger_log.store.get_physical_store_id()
        assert heldout.status(running).position == before
        shell("mv ledger backup && mv old ledger")
        assert identity_after_reading(running) == identity("ledger")


# PostgreSQL


@pytest.fixture
def database(server):
    """A schema in a database of its own."""
    url, name = server("TEST_POSTGRESQL_URL"), f"sample_{secrets.token_hex(4)}"
    places.Schema(url).sql(f"CREATE DATABASE {name}")
    return places.Schema(f"{url.rpartition('/')[0]}/{name}")


def reader_url(schema):
    """Make the manual's roles, with its own statements."""
    statements = blocks("docs/guides/keep-the-ledger-in-postgresql.md", "sql")[0]
    schema.sql(statements.replace("heldout", schema.name).replace("…", PASSWORD))
    return schema.url.replace("//postgres:", f"//{schema.name}_reader:")


def test_a_restore_over_the_same_tables_differs(place):
    schema = place("postgresql")
    seen, backup = {create(schema)}, schema.back_up()
    schema.pg_restore(backup, "--clean")
    seen.add(identity(schema.url))
    schema.sql("TRUNCATE {s}.home, {s}.commits, {s}.artifacts")
    schema.pg_restore(backup, "--data-only")
    assert len(seen | {identity(schema.url)}) == 3


def test_a_database_made_from_a_template_differs_under_the_same_name(database, place):
    original, name = create(database), database.server.rpartition("/")[2]
    administrator = place("postgresql")
    administrator.sql(f"ALTER DATABASE {name} RENAME TO {name}_old")
    administrator.sql(f"CREATE DATABASE {name} TEMPLATE {name}_old")
    assert identity(database.url) != original


def test_upkeep_of_a_database_keeps_it_and_the_reader_role_sees_the_same(database):
    original = create(database)
    for statement in (
        "VACUUM FREEZE",
        "VACUUM FULL",
        "CLUSTER {s}.commits USING commits_pkey",
        "REINDEX SCHEMA {s}",
        "CHECKPOINT",
    ):
        database.sql(statement)
    assert identity(database.url) == identity(reader_url(database)) == original


@pytest.mark.parametrize("function", ["system", "checkpoint", "recovery"])
def test_a_role_that_is_denied_it_can_still_read(database, tmp_path, function):
    team = Team(tmp_path, database)
    team.ledger = reader_url(database)
    database.sql(f"REVOKE EXECUTE ON FUNCTION pg_control_{function}() FROM PUBLIC")
    with pytest.raises(heldout.Refused, match=f"pg_control_{function}") as refusal:
        identity(team.ledger)
    assert refusal.value.reason == "no_identity"
    team.ok("verify")


def test_a_crash_keeps_it_and_a_standby_differs_before_and_after_promotion(own_server):
    primary = own_server(PostgreSQL)
    schema = places.Schema(primary.url)
    original = create(schema)
    primary.kill()
    primary.start()
    assert identity(schema.url) == original

    standby = primary.standby()
    copy = places.Schema(standby.url, schema.name)
    assert identity(copy.url) != original
    # Pages to write make the checkpoint that follows the promotion take its time.
    schema.sql("CREATE TABLE ballast AS SELECT generate_series(1, 100000)")
    standby.promote()
    promoted = identity(copy.url)
    assert promoted != original
    standby.kill()
    standby.start()
    copy.sql("CHECKPOINT")
    assert identity(copy.url) == promoted


def test_a_client_that_reconnects_to_another_server_notices_and_writes_nothing(place, own_server, tmp_path):
    schema = place("postgresql")
    team, other = Team(tmp_path, schema), own_server(PostgreSQL)
    copy, port = schema.plain_copy(other.url), urlsplit(schema.url).port
    seen = []

    def decide(writing):
        seen.append(get_connection(ledger).ledger_log.store.get_physical_store_id())
        switch(proxy, other.port)
        return [writing.make_proposal_event(PolicySet({}, True, "a test"))]

    with (
        PostgresProxy(port) as proxy,
        heldout.Ledger(schema.url.replace(f":{port}/", f":{proxy.port}/"), team.key("custodian")) as ledger,
        pytest.raises(heldout.Refused, match="is a copy of the home"),
    ):
        get_connection(ledger).commit_ledger_events(decide)
    assert seen == [identity(schema.url)] != [identity(copy.url)]
    count = "SELECT count(*) FROM {s}.commits"
    assert copy.sql(count) == schema.sql(count) == [(1,)]


# S3


@pytest.mark.exhaustive(keep="0-1")
@pytest.mark.parametrize(("first", "second"), [(0, 1), (1, 2), (2, 0)])
def test_a_sync_to_another_server_differs_and_a_running_client_notices(
    place, server, tmp_path, monkeypatch, first, second
):
    bucket = place("s3", at=server(S3_SERVERS[first]))
    Team(tmp_path, bucket)
    original = identity(bucket.url)
    copy = bucket.plain_copy(server(S3_SERVERS[second]))
    assert (copy.url, identity(bucket.url)) == (bucket.url, original)
    with HttpProxy(urlsplit(bucket.endpoint).port) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{proxy.port}")
        with heldout.Ledger(bucket.url) as running:
            assert identity_after_reading(running) == original
            switch(proxy, urlsplit(copy.endpoint).port)
            assert identity_after_reading(running) == identity(copy.url) != original


@pytest.mark.exhaustive(keep="False-TEST_S3|True-TEST_SEAWEEDFS")
@pytest.mark.parametrize("name", ["TEST_S3_ENDPOINT", "TEST_SEAWEEDFS_ENDPOINT"])
@pytest.mark.parametrize("versioned", [False, True])
def test_turning_versioning_on_and_off_keeps_it(place, server, name, versioned):
    bucket = place("s3", at=server(name), versioned=versioned)
    original = create(bucket)
    for status in ("Enabled", "Suspended", "Enabled"):
        bucket.call("put_bucket_versioning", VersioningConfiguration={"Status": status})
        assert identity(bucket.url) == original
    bucket.restore(bucket.back_up())
    assert identity(bucket.url) != original


def test_a_bucket_that_lost_its_token_is_not_identified(place, tmp_path):
    bucket = place("s3")
    Team(tmp_path, bucket)
    bucket.call("delete_object", "home")
    with pytest.raises(heldout.Refused, match="`home` is missing"):
        identity(bucket.url)


def test_the_manuals_read_only_policy_sees_the_same(place, monkeypatch):
    bucket = place("s3", versioned=True)
    original = create(bucket)
    policy = blocks("docs/guides/keep-the-ledger-on-s3.md", "json")[0]
    policy = policy.replace("BUCKET", bucket.bucket).replace("PREFIX/", bucket.prefix)
    for name, value in minio_user(bucket.endpoint, json.loads(policy)).items():
        monkeypatch.setenv(name, value)
    assert identity(bucket.url) == original


def test_a_replica_differs_although_it_has_the_same_time_and_version(place):
    bucket, replica = place("s3", versioned=True), place("s3", versioned=True)
    original, token = create(bucket), bucket.call("head_object", "home")

    def write_as_replication_does(params, **_):
        params["url"] += f"?versionId={token['VersionId']}"
        params["headers"]["X-Minio-Source-Mtime"] = token["LastModified"].isoformat()
        params["headers"]["X-Amz-Replication-Status"] = "REPLICA"

    replica.client.meta.events.register("before-call.s3.PutObject", write_as_replication_does)
    replica.put("home", bucket.get("home"))
    assert identity(replica.url) == f"{original} replica"


def test_a_client_that_knows_the_bucket_does_not_fetch_the_token_again(place, tmp_path, monkeypatch):
    bucket = place("s3")
    with HttpProxy(urlsplit(bucket.endpoint).port) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{proxy.port}")
        team = Team(tmp_path, bucket)
        proxy.requests.clear()
        with heldout.Ledger(bucket.url, team.key("custodian")) as ledger:
            for number in range(8):
                chatter(ledger, f"commit {number}")
        with heldout.Ledger(bucket.url) as ledger:
            known = identity_after_reading(ledger)
        assert not [target for _, target in proxy.requests if target.endswith("/home")]
        assert known == identity(bucket.url)
