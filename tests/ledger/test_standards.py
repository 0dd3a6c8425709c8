"""The encodings and the arithmetic agree with their standards."""

import json
from base64 import b64decode, b64encode
from decimal import Decimal
from functools import cache, partial
from hashlib import sha256
from statistics import NormalDist

import msgspec
import pytest
import rfc8785
from hypothesis import given
from hypothesis import strategies as st

import heldout
from heldout.custody.rulebook import CUSTODY_EVENT_RULEBOOK
from heldout.ledger import merkle, merkle_proofs, signed_notes
from heldout.ledger.encoding import encode
from heldout.ledger.events import Entry
from heldout.ledger.keys import Ed25519SigningKey
from heldout.statistics.intervals import compute_two_sided_critical_z, wilson_interval
from support import forge


@pytest.fixture
def vectors(data):
    return lambda name: json.loads((data / "vectors" / f"{name}.json").read_text())


def tree_hash(leaves):
    """RFC 6962, section 2.1, as it is written."""
    if len(leaves) < 2:
        return sha256(b"\0" + leaves[0] if leaves else b"").digest()
    split = 1 << (len(leaves) - 1).bit_length() - 1
    return sha256(b"\1" + tree_hash(leaves[:split]) + tree_hash(leaves[split:])).digest()


def test_published_merkle_roots(vectors):
    published = vectors("rfc6962_merkle")
    leaves = [merkle.hash_merkle_leaf(bytes.fromhex(leaf)) for leaf in published["leaves_hex"]]
    roots = [
        merkle.EMPTY_MERKLE_TREE.with_leaves_appended(leaves[:size]).compute_merkle_root().hex() for size in range(9)
    ]
    assert roots == published["roots_by_size"]


@given(st.lists(st.binary(max_size=4), max_size=70), st.integers(0, 70))
def test_the_root_does_not_depend_on_how_leaves_are_batched(leaves, cut):
    hashes = [merkle.hash_merkle_leaf(leaf) for leaf in leaves]
    assert merkle.EMPTY_MERKLE_TREE.with_leaves_appended(hashes[:cut]).with_leaves_appended(
        hashes[cut:]
    ).compute_merkle_root() == tree_hash(leaves)


def test_published_signed_notes(vectors):
    for example in vectors("signed_note")["examples"]:
        name, _, key = example["vkey"].split("+", 2)
        wire = b"\0\0\0\x0bssh-ed25519\0\0\0\x20" + b64decode(key)[1:]
        public, note = "ssh-ed25519 " + b64encode(wire).decode(), example["note"].encode()
        assert signed_notes.verify_signed_note(note, name, public) == example["text"].encode()
        for at in range(len(note)):
            changed = note[:at] + bytes([note[at] ^ 1]) + note[at + 1 :]
            assert signed_notes.verify_signed_note(changed, name, public) is None


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers(1 - 2**53, 2**53 - 1) | st.text(),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(st.characters(codec="ascii")), inner),
        max_leaves=12,
    )
)
def test_the_encoding_is_rfc_8785_within_its_subset(value):
    assert encode(value) == rfc8785.dumps(value)


def test_published_rfc_8785_cases_within_the_subset_and_refusals_outside_it(vectors):
    cases = {case["name"]: case for case in vectors("rfc8785")["cases"]}
    for name in ("arrays.json", "unicode.json"):
        assert encode(json.loads(cases[name]["input"])).hex() == cases[name]["expected_hex"]
    values = cases["values.json"]
    assert encode(json.loads(values["input"])["string"]).hex() in values["expected_hex"]

    event = heldout.PolicySet({"KEY": 7}, False, "TEXT")
    body = encode(Entry(1, "policy", 1, "a", "2027-01-01T00:00:00Z", True, event)).replace(b"KEY", b"key")
    assert CUSTODY_EVENT_RULEBOOK.decode(body).event.approvals == {"key": 7}
    numbers = [row["orjson"] for row in vectors("rfc8785")["orjson_comparison"][:13]]
    keys = [key for name in ("french.json", "weird.json") for key in json.loads(cases[name]["input"])]
    outside = [
        *((b'"version":1', b'"version":' + n.encode()) for n in numbers if n != str(2**53 - 1)),
        *((b'"key"', encode(key)) for key in keys if not key.isascii()),
        (b"TEXT", rb"\ud800"),
    ]
    for old, new in outside:
        with pytest.raises(msgspec.DecodeError):
            CUSTODY_EVENT_RULEBOOK.decode(body.replace(old, new))


def test_a_note_may_have_other_signatures_but_no_bad_one_and_no_control_character():
    ours, theirs = Ed25519SigningKey(b"1" * 32), Ed25519SigningKey(b"2" * 32)
    text = b"two\n\nparagraphs\n"
    note = signed_notes.sign_note(text, "us", ours)
    others = b"".join(
        signed_notes.sign_note(text, name, theirs)[len(text) + 1 :] for name in ["us", *"abcdefghijklmnop"]
    )
    assert signed_notes.verify_signed_note(note + others, "us", ours.public) == text
    bad = signed_notes.sign_note(b"other\n", "us", ours).partition(b"\n\n")[2]
    for refused in (text + b"\n" + others, note + bad, note[:-1], signed_notes.sign_note(b"a\tb\n", "us", ours)):
        assert signed_notes.verify_signed_note(refused, "us", ours.public) is None


def test_published_proofs_and_refusals(vectors):
    published, hashes = vectors("rfc6962_merkle"), lambda case: [*map(bytes.fromhex, case["proof"])]
    for case in published["inclusion"]:
        leaf, root = bytes.fromhex(case["leaf_hash"]), bytes.fromhex(case["root"])
        holds = merkle_proofs.is_inclusion_proof_valid(leaf, case["leaf_index"], case["tree_size"], hashes(case), root)
        assert holds != case["want_error"], case["case"]
    for case in published["consistency"]:
        old, new = bytes.fromhex(case["root1"]), bytes.fromhex(case["root2"])
        holds = merkle_proofs.is_consistency_proof_valid(case["size1"], old, case["size2"], new, hashes(case))
        assert holds != case["want_error"], case["case"]


def test_every_proof_up_to_40_leaves_holds_and_fails_with_any_hash_changed():
    leaves = [bytes([n]) for n in range(40)]
    subtree = cache(lambda low, high: tree_hash(leaves[low:high]))

    def only(path, holds):
        wrong = [[*path[:at], bytes(32), *path[at + 1 :]] for at in range(len(path) + 1)]
        return holds(path) and not any(map(holds, wrong + [path[:-1]] * bool(path)))

    for size in range(1, 41):
        root = subtree(0, size)
        for n in range(size):
            included = partial(merkle_proofs.is_inclusion_proof_valid, subtree(n, n + 1), n, size, root=root)
            assert only(merkle_proofs.build_inclusion_proof(subtree, n, size), included)
            extended = partial(merkle_proofs.is_consistency_proof_valid, n + 1, subtree(0, n + 1), size, root)
            assert only(merkle_proofs.build_consistency_proof(subtree, n + 1, size), extended)


def test_a_real_ledger_is_canonical_and_its_checkpoint_is_the_rfcs_root(team):
    team.reach("spent")
    bodies = [body for (body,) in forge.sql(team, "SELECT body FROM events ORDER BY position")]
    assert bodies == [rfc8785.dumps(json.loads(body)) for body in bodies]
    origin, size, root = team.cli("checkpoint").out.split("\n")[:3]
    assert (origin, int(size), b64decode(root)) == (team.id, len(bodies), tree_hash(bodies))


def test_published_wilson_intervals(vectors):
    for case in vectors("wilson")["cases"]:
        bounds = [float(bound) for bound in wilson_interval(case["k"], case["n"], "0.95")]
        assert [round(bound, 4) for bound in bounds] == case["published"]
        assert bounds == pytest.approx(case["recomputed"], abs=1e-14)


@pytest.mark.parametrize("confidence", ["0.5", "0.8", "0.9", "0.95", "0.99", "0.999999"])
def test_z_is_the_normal_quantile(confidence):
    expected = -NormalDist().inv_cdf(float((1 - Decimal(confidence)) / 2))
    assert float(compute_two_sided_critical_z(confidence)) == pytest.approx(expected, rel=1e-13)


@given(st.integers(1, 10**7).flatmap(lambda of: st.tuples(st.integers(0, of), st.just(of))))
def test_an_interval_holds_its_estimate_and_stays_in_range(ratio):
    hits, of = ratio
    low, high = wilson_interval(hits, of, "0.95")
    assert 0 <= low <= Decimal(hits) / of <= high <= 1
    assert (low == 0, high == 1) == (hits == 0, hits == of)
