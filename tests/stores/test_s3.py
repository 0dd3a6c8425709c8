"""What is particular to S3."""

import json
import re
import shlex
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import heldout
from heldout.stores.slots import COMMIT_OBJECTS_PER_BLOCK
from support import samples
from support.cli import cli, ok, refused
from support.connections import get_connection
from support.proxies import (
    DROP_REPLY,
    DROP_REQUEST,
    REPEAT_REPLY,
    REPEAT_REQUEST,
    SWALLOW_REPLY,
    HttpProxy,
    Reply,
    one_write_a_second,
)
from support.servers import ACCESS_KEY, KMS_KEY, SECRET_KEY, minio_user
from support.team import Team
from support.traffic import chatter

MANUAL = Path(__file__).parents[2] / "docs/guides/keep-the-ledger-on-s3.md"


@pytest.fixture
def bucket(request, place):
    return place("s3", **getattr(request, "param", {}))


@pytest.fixture
def team(tmp_path, bucket):
    return Team(tmp_path, bucket)


@pytest.fixture
def proxy(bucket, monkeypatch):
    monkeypatch.setenv("HELDOUT_STORE_TIMEOUT", "3")
    with HttpProxy(urlsplit(bucket.endpoint).port) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{proxy.port}")
        yield proxy


versioned = pytest.mark.parametrize(
    "bucket", [{"versioned": True}, {"ObjectLockEnabledForBucket": True}], indirect=True
)


def is_commit(request):
    return request.method == "PUT" and "/commits/" in request.target


def first(*faults, on=is_commit):
    waiting = list(faults)
    return lambda request: waiting.pop(0) if waiting and on(request) else None


def grow(team, commits):
    with heldout.Ledger(team.ledger, team.key("custodian")) as ledger:
        for number in range(commits):
            chatter(ledger, f"commit {number}")


def test_every_write_is_a_conditional_create(proxy, team):
    puts = []
    proxy.fault = lambda request: puts.extend([request] * (request.method != "GET"))
    team.reach("admitted")
    assert len(puts) > 10
    assert {(put.method, put.headers["If-None-Match"]) for put in puts} == {("PUT", "*")}


@pytest.mark.parametrize(
    "faults",
    [
        [REPEAT_REQUEST],
        [DROP_REPLY],
        [SWALLOW_REPLY],
        [DROP_REQUEST],
        [Reply(409, "ConditionalRequestConflict")],
        [Reply(409, "ConditionalRequestConflict", forward=True)],
        [Reply(503, "SlowDown")] * 4,
        [Reply(500, "InternalError", forward=True)],
        [Reply(507, "InsufficientStorage", forward=True)],
    ],
    ids=str,
)
def test_after_any_doubt_the_slot_is_read_and_the_commit_is_there_once(proxy, team, faults):
    table, bodies, fault = samples.case_table(), set(), first(*faults)
    proxy.fault = lambda request: bodies.update([request.body] * is_commit(request)) or fault(request)
    team.ok("freeze", "pop", table)
    assert len(bodies) == team.types().count("proposal.made") == 1


def test_a_repeated_reply_acknowledges_nothing(proxy, team):
    rivals = [lambda: team.influence("sample/other,influenced,a rival")]

    def decide(writing):
        while rivals:
            rivals.pop()()
            proxy.fault = first(REPEAT_REPLY, on=lambda request: True)
            get_connection(ledger).ledger_log.store.put_artifact(b"its 200 comes again, for the commit")
        return [heldout.PopulationOpened("pop", 9, "why")]

    team.reach("frozen")
    with heldout.Ledger(team.ledger, team.key("custodian")) as ledger:
        assert get_connection(ledger).commit_ledger_events(decide).position == 11
    assert team.state() == "opened"


@pytest.mark.parametrize("arrives", [True, False])
def test_when_retries_run_out_the_outcome_is_unknown(proxy, team, arrives, monkeypatch):
    monkeypatch.setenv("HELDOUT_STORE_TIMEOUT", "0.9")
    sent = []

    def cut_off(request):
        sent.extend([request] * is_commit(request))
        return Reply(503, "SlowDown", forward=arrives) if sent else None

    proxy.fault = cut_off
    command = "freeze", "pop", samples.case_table(), "--idempotency-key=1"
    refused("outcome_unknown", *command, *team.options(), code=4)
    proxy.fault = None
    monkeypatch.delenv("HELDOUT_STORE_TIMEOUT")
    assert team.ok(*command)["repeated"] == arrives


def test_a_403_is_never_taken_for_a_missing_key(proxy, team):
    team.reach("frozen")
    proxy.fault = lambda request: Reply(403, "AccessDenied") if "/artifacts/" in request.target else None
    refused("access_denied", "verify", *team.options(), code=4)
    refused("access_denied", "store", "recover", "--reason=why", "--yes", *team.options(), code=4)


@pytest.mark.exhaustive(keep="bucket0")
@versioned
def test_a_deleted_spend_is_missed_even_by_a_client_that_never_saw_it(team, bucket, new_client):
    team.ok("probe")
    team.reach("admitted")
    new_client("other")
    team.ok("spend", "p")
    for _ in ("release", "spend"):
        bucket.delete_tail()
    for client in ("state", "fresh"):
        new_client(client)
        for command in (["spend", "p"], ["head", "population/pop"]):
            assert "was deleted" in team.refused("missing_event", *command, code=1)["message"]
    assert not team.ok("store", "recover", "--reason=a slip")["commits_lost"]
    for client in ("state", "other", "another"):
        new_client(client)
        assert team.ok("verify")["results"] == 1
        assert not team.ok("spend", "p")["committed"]


@pytest.mark.exhaustive(keep="bucket1")
@versioned
def test_a_spend_created_over_a_delete_marker_releases_nothing(proxy, team, bucket, new_client):
    team.ok("probe")
    team.reach("admitted")
    artifacts, raced = bucket.keys("artifacts/"), []

    def spend_and_delete_meanwhile(request):
        if is_commit(request) and not raced:
            raced.append(key := request.target.partition(bucket.prefix)[2])
            bucket.put(key, request.body.replace(b'"attempt":"', b'"attempt":"another'))
            bucket.call("delete_object", key)

    proxy.fault = spend_and_delete_meanwhile
    assert "was replaced" in refused("missing_event", "spend", "p", *team.options())["message"]
    assert bucket.keys("artifacts/") == artifacts
    new_client("fresh")
    team.refused("missing_event", "spend", "p", code=1)


def test_a_write_past_a_deleted_predecessor_leaves_no_hole_that_looks_like_the_end(proxy, team, bucket, new_client):
    team.ok("probe")
    team.reach("admitted")
    artifacts = bucket.keys("artifacts/")
    proxy.fault = lambda request: bucket.delete_tail() if is_commit(request) else None
    refused("missing_event", "spend", "p", *team.options(), code=1)
    proxy.fault = None
    assert bucket.keys("artifacts/") == artifacts
    new_client("fresh")
    assert "is missing" in team.refused("missing_event", "status", code=1)["message"]


@pytest.mark.exhaustive
def test_a_long_log_is_read_from_packs_and_its_head_in_one_request(proxy, team, bucket, new_client):
    def requests_of(*command):
        proxy.requests.clear()
        return team.ok(*command), len(proxy.requests)

    team.ok("head", "ledger")
    assert requests_of("head", "ledger")[1] == 1
    grow(team, 4 * COMMIT_OBJECTS_PER_BLOCK + 5)
    assert len(bucket.keys("packs/")) == 4
    assert requests_of("head", "ledger")[1] == 1
    new_client("fresh")
    log, requests = requests_of("log")
    assert (len(log["events"]), requests < 30) == (4 * COMMIT_OBJECTS_PER_BLOCK + 11, True)
    assert team.ok("prove", 600)

    # A pack is derived: a wrong one changes nothing but the time.
    packs = bucket.keys("packs/")
    bucket.put(packs[0], bucket.get(packs[0]).replace(b"commit 7", b"commit 8"))
    bucket.put(packs[1], b"nonsense")
    bucket.put("packs/0000009999", b"nonsense")
    assert team.ok("log") == log

    # The audit looks at every object, past the first page of the listing, and recovery at packs.
    bucket.call("delete_object", "packs/0000009999")
    bucket.call("delete_object", bucket.keys("commits/")[3 * COMMIT_OBJECTS_PER_BLOCK + 5])
    assert team.ok("log") == log
    assert refused("missing_event", "verify", *team.options())["position"] == 3 * COMMIT_OBJECTS_PER_BLOCK + 11
    assert not team.ok("store", "recover", "--reason=a slip")["commits_lost"]
    grow(team, 2)
    new_client("another")
    assert team.ok("verify")["events"] == len(log["events"]) + 3


@pytest.mark.exhaustive
def test_a_pack_tells_of_commits_deleted_from_under_it(team, bucket, new_client):
    grow(team, COMMIT_OBJECTS_PER_BLOCK - 1)
    bucket.delete_tail()
    new_client("fresh")
    team.refused("missing_event", "status", code=1)


@pytest.mark.exhaustive
def test_a_stray_object_with_a_huge_number_is_damage_that_can_be_set_aside(team, bucket):
    bucket.put("commits/0000399999/000099999999", b"stray")
    bucket.put("commits/notes.txt", b"no slot")
    team.refused("missing_event", "status", code=1)
    team.ok("store", "recover", "--reason=a stray", "--yes")
    team.reach("frozen").ok("verify")


@pytest.fixture
def policies(bucket):
    """Credentials under each policy in the manual."""
    text = MANUAL.read_text().replace("BUCKET/PREFIX", bucket.url[5:]).replace("BUCKET", bucket.bucket)
    reader, writer, guard = map(json.loads, re.findall(r"```json\n(.*?)```", text, re.S))
    # MinIO holds only anonymous requests to a bucket's own policy, so the denials join the user's.
    denials = [{k: v for k, v in s.items() if k != "Principal"} for s in guard["Statement"]]
    writer["Statement"] += [*reader["Statement"], *denials]
    return {"reader": minio_user(bucket.endpoint, reader), "writer": minio_user(bucket.endpoint, writer)}


@pytest.mark.exhaustive(keep="bucket1")
@pytest.mark.parametrize("bucket", [{}, {"versioned": True}], indirect=True)
def test_the_manuals_policies_are_enough(tmp_path, bucket, policies, monkeypatch, new_client):
    def become(role):
        new_client(role)
        for name, value in policies[role].items():
            monkeypatch.setenv(name, value)

    become("writer")
    team = Team(tmp_path, bucket)
    assert team.ok("probe")["passed"]
    team.reach("spent")
    with heldout.Ledger(team.ledger) as ledger, pytest.raises(heldout.StoreFailed, match="403"):
        get_connection(ledger).ledger_log.store.bucket.call_s3_with_retries(
            "delete_object", bucket.keys("commits/")[-1]
        )
    become("reader")
    for command in (["head", "plan/p", "--after=1"], ["verify"], ["authorize", "p", "--trust", team.id]):
        ok(*command, "--ledger", team.ledger)
    team.refused("access_denied", "freeze", "b", samples.case_table("b.csv", "sample/b"), code=4)
    become("writer")
    bucket.edit("plan.released", "plan.re-leased")
    commits = bucket.keys("commits/")
    refused("access_denied", "store", "recover", "--reason=why", "--yes", *team.options(), code=4)
    assert (bucket.keys("commits/"), bucket.keys("recoveries/")) == (commits, [])


@pytest.mark.parametrize("bucket", [{}, {"versioned": True}], indirect=True)
def test_versions_must_be_listable_only_where_there_are_any(proxy, team, bucket, new_client):
    proxy.fault = lambda request: Reply(403, "AccessDenied") if "versions" in request.target else None
    new_client("job")
    if bucket.call("get_bucket_versioning").get("Status"):
        refused("access_denied", "status", *team.options(), code=4)
    else:
        team.reach("frozen").ok("head", "ledger")
        proxy.requests.clear()
        team.ok("head", "ledger")
        assert len(proxy.requests) == 1
        proxy.fault = None
        bucket.call("put_bucket_versioning", VersioningConfiguration={"Status": "Enabled"})
        team.reach("planned", "second").ok("verify")


def test_a_server_that_is_not_s3_is_refused(proxy, bucket):
    proxy.fault = lambda request: Reply(200, "Welcome")
    for command in ("status", "probe"):
        assert cli(command, "--ledger", bucket.url).code == 4


def test_a_probe_runs_on_an_empty_bucket_and_says_what_it_could_not_test(bucket):
    probed = ok("probe", "--ledger", bucket.url)
    assert (probed["passed"], probed["untested"], probed["position"]) == (True, ["versions"], None)
    assert all(key.startswith("probes/") for key in bucket.keys(""))
    assert "Untested: versions" in cli("probe", "--ledger", bucket.url).out


@pytest.mark.exhaustive(keep="bucket0")
@versioned
def test_a_spend_waits_for_a_probe_that_passed(team):
    assert team.ok("status")["next"][0]["command"] == "heldout probe"
    team.reach("admitted").refused("probe_needed", "spend", "p", code=1)
    team.refused("role_missing", "probe", by="reviewer")
    probed = team.ok("probe")
    assert {n: c for n, c in probed["checks"].items() if c["outcome"] != "passed"} == {}
    assert team.ok("log")["events"][probed["position"] - 1]["type"] == "store.probed"
    team.ok("spend", "p")


@pytest.mark.parametrize(
    ("name", "fault"), [("TEST_GARAGE_ENDPOINT", "conditional-create"), ("TEST_SEAWEEDFS_ENDPOINT", "race")]
)
def test_a_server_that_breaks_the_condition_fails_the_probe(tmp_path, place, server, name, fault, monkeypatch):
    # On a busy machine, a third of the rounds miss the race.
    monkeypatch.setattr("heldout.stores.bucket_probe.RACE_ROUNDS", 30)
    team = Team(tmp_path, place("s3", server(name))).reach("admitted")
    ran = team.cli("probe", "--json")
    assert (ran.code, ran.json["faults"][0]) == (1, fault)
    assert team.state("store") == "failed"
    team.refused("probe_needed", "spend", "p", code=1)
    sound = Team(tmp_path / "sound")
    sound.refused("probe_failed", "copy", place("s3", server(name)).url, "--move", code=1)


@pytest.mark.exhaustive(keep="rule[06]")
@pytest.mark.parametrize(
    ("rule", "passes"),
    [
        ({"Filter": {"Prefix": ""}}, False),
        ({"Filter": {"Prefix": "team/ledger/commits/00"}}, False),
        ({"Filter": {"And": {"Prefix": "te", "ObjectSizeGreaterThan": 5}}}, False),
        ({"Filter": {"Prefix": "team/ledger/probes/"}}, True),
        ({"Filter": {"Prefix": "team/ledger-2/"}}, True),
        ({"Filter": {"Tag": {"Key": "kind", "Value": "scratch"}}}, True),
        ({"Filter": {"Prefix": ""}, "Status": "Disabled"}, True),
    ],
)
def test_a_lifecycle_rule_that_would_expire_the_ledger_fails_the_probe(proxy, bucket, rule, passes):
    rule = {"ID": "tidy", "Status": "Enabled", "Expiration": {"Days": 400}} | rule
    bucket.call("put_bucket_lifecycle_configuration", LifecycleConfiguration={"Rules": [rule]})
    assert cli("probe", "--ledger", bucket.url, "--json").json["faults"] == ["lifecycle"] * (not passes)
    assert [method for method, target in proxy.requests if "lifecycle" in target] == ["GET"]


@pytest.mark.parametrize(
    ("check", "fault"),
    [
        ("lifecycle", lambda r: Reply(403, "AccessDenied") if "lifecycle" in r.target else None),
        ("read-after-write", lambda r: Reply(404, "NoSuchKey") if r.method == "GET" and "/read/" in r.target else None),
        ("race", lambda r: Reply(503, "SlowDown") if "/race/" in r.target else None),
    ],
)
def test_a_probe_fails_closed(proxy, bucket, check, fault):
    proxy.fault = fault
    ran = cli("probe", "--ledger", bucket.url, "--json")
    assert (ran.code, ran.json["faults"]) == (1, [check])


def test_a_wrong_bucket_or_endpoint_is_named(bucket, monkeypatch):
    error = refused("store_failed", "status", "--ledger", "s3://sample-absent/ledger", code=4)
    assert "NoSuchBucket" in error["message"]
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://me:hunter2@127.0.0.1:9")
    assert "hunter2" not in str(refused("store_failed", "status", "--ledger", bucket.url, code=4))


@pytest.mark.exhaustive
def test_a_server_that_takes_one_write_to_a_key_each_second_can_hold_a_ledger(proxy, team, monkeypatch):
    monkeypatch.delenv("HELDOUT_STORE_TIMEOUT")
    proxy.fault = one_write_a_second()
    probed = team.ok("probe")
    assert (probed["passed"], probed["untested"]) == (True, ["versions"])
    assert probed["checks"]["conditional-update"]["outcome"] == "passed"
    team.reach("spent").ok("authorize", "p")


@pytest.mark.parametrize("fault", [Reply(429, "TooManyRequests"), DROP_REQUEST], ids=str)
def test_a_write_that_never_arrived_is_not_taken_for_a_refusal(place, server, monkeypatch, fault):
    careless = place("s3", server("TEST_GARAGE_ENDPOINT"))
    with HttpProxy(urlsplit(careless.endpoint).port) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{proxy.port}")
        proxy.fault = first(fault, on=lambda request: request.body == b"second")
        assert "conditional-create" in cli("probe", "--ledger", careless.url, "--json").json["faults"]


def test_a_limit_on_all_writes_does_not_pass_for_a_race(proxy, bucket):
    def round_of(request):
        race = re.search(r"/race/\d+", request.target)
        return race and race[0]

    proxy.fault = one_write_a_second(round_of)
    probed = cli("probe", "--ledger", bucket.url, "--json").json
    assert (probed["faults"], probed["checks"]["race"]["outcome"]) == (["race"], "untested")


@pytest.mark.parametrize("ending", ["x-s3", "xa-s3"])
def test_a_directory_bucket_is_refused_before_any_request(proxy, ending):
    url = f"s3://sample--usw2-az1--{ending}/ledger"
    assert "directory" in refused("unsupported_store", "probe", "--ledger", url, code=2)["message"]
    assert proxy.requests == []


def test_google_cloud_storage_is_known_by_its_replies_and_gets_no_write(tmp_path, proxy, bucket):
    absent = Reply(404, "NoSuchKey", headers=("X-GUploader-UploadID: sample",))
    proxy.fault = lambda request: absent if request.target.endswith(("/home", "/first")) else None
    team = Team(tmp_path)
    for command in (
        ["probe", "--ledger", bucket.url],
        ["init", "--as=me", "--solo", "--key", team.key("both"), "--ledger", bucket.url],
        ["copy", bucket.url, *team.options()],
    ):
        assert "Google" in refused("unsupported_store", *command, code=2)["message"]
    assert bucket.keys() == []


@pytest.mark.exhaustive
def test_a_bucket_with_sse_kms_holds_a_ledger(tmp_path, bucket, new_client):
    default = {"SSEAlgorithm": "aws:kms", "KMSMasterKeyID": KMS_KEY}
    rules = {"Rules": [{"ApplyServerSideEncryptionByDefault": default}]}
    bucket.call("put_bucket_encryption", ServerSideEncryptionConfiguration=rules)
    team = Team(tmp_path, bucket)
    assert team.ok("probe")["passed"]
    grow(team.reach("spent"), COMMIT_OBJECTS_PER_BLOCK)
    assert bucket.call("head_object", bucket.keys("packs/")[0])["ServerSideEncryption"] == "aws:kms"
    new_client("job")
    assert team.ok("verify")["results"] == 1


@pytest.mark.parametrize("default", [None, "us-east-1"])
def test_requests_are_signed_for_aws_region(proxy, bucket, monkeypatch, default):
    monkeypatch.setenv("AWS_REGION", "eu-west-2")
    if not default:
        monkeypatch.delenv("AWS_DEFAULT_REGION")
    signatures = []
    proxy.fault = lambda request: signatures.append(request.headers["Authorization"])
    cli("status", "--ledger", bucket.url)
    assert "/eu-west-2/s3/" in signatures[0]


@pytest.fixture
def credential_process(monkeypatch):
    """Makes a program that prints the given text the only source of credentials."""

    def use(printed, program=sys.executable):
        command = shlex.join([program, "-c", "print(open('printed').read())"])
        samples.write("printed", printed)
        config = samples.write("aws-config", f"[default]\ncredential_process = {command}\n")
        monkeypatch.setenv("AWS_CONFIG_FILE", str(config))
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            monkeypatch.delenv(name, raising=False)

    return use


def expiring(when):
    keys = {"AccessKeyId": ACCESS_KEY, "SecretAccessKey": SECRET_KEY}
    return json.dumps({"Version": 1, "Expiration": when} | keys)


def test_expired_credentials_are_a_failure_and_not_a_no(team, credential_process):
    credential_process(expiring("2999-01-01T00:00:00Z"))
    team.ok("head", "ledger")
    credential_process(expiring("2001-01-01T00:00:00Z"))
    for command in (["authorize", "p"], ["probe"]):
        error = refused("store_failed", *command, *team.options(), code=4)
        assert "expired" in error["message"]
        assert "Renew" in error["advice"]


@pytest.mark.parametrize(
    "process",
    [["[]"], ["no JSON"], [expiring("2999-01-01")], [expiring(5)], ["", "./absent"]],
    ids=["list", "text", "no time zone", "number", "no program"],
)
def test_a_broken_credential_process_is_named(bucket, credential_process, process):
    credential_process(*process)
    error = refused("store_failed", "status", "--ledger", bucket.url, code=4)
    assert "credential_process" in error["advice"]
    assert SECRET_KEY not in str(error)
