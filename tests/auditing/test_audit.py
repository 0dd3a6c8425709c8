"""Receipts, differences and following, and checks by programs that share none of our code."""

import json
import os
import shutil
import subprocess
import zipfile
from hashlib import sha256
from pathlib import Path

import pytest

import heldout
from heldout.ledger import merkle, merkle_proofs, signed_notes
from heldout.ledger.keys import Ed25519SigningKey
from support import forge, samples
from support.cli import cli, ok, refused, start
from support.samples import write


def checkpoint(team, name):
    return write(name, team.cli("checkpoint").out)


def position_of(team, kind):
    return team.ok("log", "--type", kind)["events"][0]["position"]


def test_a_receipt_shows_offline_that_the_plan_came_before_the_spend(team):
    team.reach("spent")
    positions = [position_of(team, kind) for kind in ("population.spent", "plan.registered")]
    receipt = write("receipt.json", team.cli("prove", *positions).out)
    pinned = checkpoint(team, "now.txt")
    shutil.rmtree(team.ledger)
    for trust, kind in (([], "unpinned"), (["--trust", pinned], "checkpoint")):
        proved = ok("prove", "--check", receipt, *trust)
        assert proved["trust"] == kind
        assert [event["type"] for event in proved["events"]] == ["plan.registered", "population.spent"]
    assert receipt.stat().st_size < 4000
    refused("wrong_ledger", "prove", "--check", receipt, "--trust", "0" * 64, code=1)


def test_no_changed_byte_of_a_receipt_changes_what_it_proves(team):
    old = checkpoint(team, "old.txt")
    team.reach("frozen").ok("prove", 8, "--since", old, "--output", "receipt.json")
    whole, proved = Path("receipt.json").read_bytes(), cli("prove", "--check", "receipt.json").out
    for at in range(0, len(whole), 7):
        Path("changed.json").write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        assert cli("prove", "--check", "changed.json").out in ("", proved)


def test_two_checkpoints_get_a_consistency_proof(team):
    first = checkpoint(team.reach("frozen"), "first.txt")
    second = checkpoint(team.reach("spent", "second"), "second.txt")
    team.reach("frozen", "third")
    team.ok("prove", 9, "--since", first, "--under", second, "--output", "r.json")
    for pin in (first, second):
        proved = ok("prove", "--check", "r.json", "--trust", pin)
        assert (proved["extends"], proved["size"]) == (9, int(second.read_text().split()[1]))
    team.refused("usage", "prove", "--since", second, "--under", first)
    team.ok("prove", 12, "--since", first, "--output", "r.json")
    refused("not_pinned", "prove", "--check", "r.json", "--trust", first, code=1)
    origin, size, _, *rest = first.read_text().split("\n")
    forked = write("forked.txt", "\n".join([origin, size, second.read_text().split()[2], *rest]))
    team.refused("forked", "prove", "--since", forked, code=1)


def test_a_real_first_event_in_a_strangers_tree_is_not_pinned_by_the_id(team):
    receipt = team.reach("frozen").ok("prove", 2)
    bodies = [row["body"].encode() for row in (receipt["first"], *receipt["events"])]
    leaves, stranger = ([merkle.hash_merkle_leaf(body) for body in bodies], Ed25519SigningKey(b"x" * 32))
    text = signed_notes.MerkleCheckpoint(
        team.id, 2, merkle.EMPTY_MERKLE_TREE.with_leaves_appended(leaves).compute_merkle_root()
    ).format_checkpoint_text()
    receipt |= {"note": signed_notes.sign_note(text, receipt["signer"], stranger).decode(), "key": stranger.public}
    for index, row in enumerate((receipt["first"], *receipt["events"])):
        row["proof"] = merkle_proofs.build_inclusion_proof(lambda low, _: leaves[low], index, 2)
    Path("r.json").write_bytes(heldout.to_json(receipt))
    assert "unpinned" in cli("prove", "--check", "r.json").out
    refused("not_pinned", "prove", "--check", "r.json", "--trust", team.id)


def test_a_proof_is_never_built_on_an_event_that_changed(team):
    team.reach("spent")
    forge.sql(team, "UPDATE events SET body = replace(body, 'pop', 'pip') WHERE position = 9")
    for command in ("prove", "why"):
        team.refused("bad_event", command, 9, code=1)


def test_verify_says_what_it_could_not_rule_out(team):
    note = checkpoint(team, "checkpoint.txt")
    counts = [len(team.ok("verify", *pin)["not_ruled_out"]) for pin in ([], ["--trust", team.id])]
    assert counts == [3, 2]
    assert "after the checkpoint's 6" in team.cli("verify", "--trust", note).out
    text = note.read_text()
    changed = write("changed.txt", text[:-9] + "AB"[text[-9] == "A"] + text[-8:])
    team.refused("bad_signature", "verify", "--trust", changed, code=1)
    team.ok("verify", "--trust", write("cosigned.txt", text + "\N{EM DASH} witness AAAAAAAA\n"))


def test_diff_shows_how_any_projection_changed(team):
    before = team.reach("admitted").position()
    team.ok("spend", "p")
    changes = {tuple(c["path"]): c for c in team.ok("diff", before, before + 2)["changes"]}
    for path, old, new in [
        (("status", "populations", "pop", "state"), "available", "spent"),
        (("census", "repositories", "sample/pop", "state"), "reserved", "spent"),
    ]:
        assert (changes[path]["before"], changes[path]["after"]) == (old, new)
    [scored] = team.ok("diff", before, before + 2, "--projection=scores")["changes"]
    assert scored["after"] == team.ok("score", "p", "--cases")
    assert team.ok("diff", 7, 7)["changes"] == []
    assert '+ "spent"' in team.cli("diff", before, before + 1).out


def test_log_filters_and_follows(team):
    team.reach("planned")
    assert [e["position"] for e in team.ok("log", "--actor=reviewer", "--stream=plan/p")["events"]] == [12]
    team.refused("bad_value", "log", "--type=population.spend")
    with start("log", "--follow", "--json", "--stream=population/pop", *team.options()) as follower:
        try:
            seen = [json.loads(follower.stdout.readline())["type"] for _ in range(2)]
            team.ok("population", "open", "pop")
            seen.append(json.loads(follower.stdout.readline())["type"])
            forge.forge(team, heldout.PopulationSeen("pop"))
            assert follower.wait(60) == 1
        finally:
            follower.kill()
    assert seen == ["population.frozen", "population.planned", "population.opened"]


def test_go_checks_our_signatures_roots_and_proofs(team, needs):
    needs("go")
    if not Path("/usr/share/gocode/src/golang.org/x/mod").is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("golang-golang-x-mod-dev is missing")
    old = checkpoint(team.reach("frozen", "first"), "old.txt")
    team.new_key("new")
    team.ok("key", "rotate", team.key("new"))
    shutil.copy(team.key("new"), team.key("custodian"))
    end = team.reach("spent").position()
    team.ok("export", "p", "bundle.zip")
    team.ok("prove", *range(1, end + 1), "--since", old, "--output", "receipt.json")
    with zipfile.ZipFile("bundle.zip") as bundle:
        bundle.extractall()
    go = {"GO111MODULE": "off", "GOPATH": "/usr/share/gocode", "GOFLAGS": "", "GOPROXY": "off"}
    source = Path(__file__).with_name("verify.go")
    subprocess.run(["go", "build", "-o", "verify", source], env=os.environ | go, check=True)

    def verdict():
        return subprocess.run(["./verify"], capture_output=True, text=True)

    commits = team.ok("verify")["commits"]
    assert verdict().stdout == f"{end} events, {commits} notes, {end + 1} proofs\n"
    for name, old_bytes in (("events.jsonl", b"a first"), ("receipt.json", b'"position": 2,')):
        whole = Path(name).read_bytes()
        Path(name).write_bytes(whole.replace(old_bytes, old_bytes.replace(b"a", b"A").replace(b"2", b"3")))
        assert verdict().returncode == 1
        Path(name).write_bytes(whole)


def test_age_opens_what_we_seal(team, needs):
    needs("age")
    labels = team.ok("freeze", "pop", samples.case_table())["action"]["labels"]

    def age(actor):
        command = ["age", "-d", "-i", team.key(actor), team.ledger / "artifacts" / labels["artifact"]]
        return subprocess.run(command, capture_output=True)

    opening = age("reviewer").stdout.rstrip(b" ")[:-1]
    assert sha256(opening).hexdigest() == labels["commitment"]
    assert len(json.loads(opening.partition(b"\n")[2])["cases"]) == 80
    assert age("runner").returncode == 1
