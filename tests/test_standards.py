"""The encodings and the arithmetic agree with their standards."""

import json
from base64 import b64decode, b64encode
from decimal import Decimal
from hashlib import sha256
from statistics import NormalDist

import pytest
import rfc8785
from hypothesis import given
from hypothesis import strategies as st

from heldout.intervals import wilson, z_score
from heldout.ledger import merkle, notes
from heldout.ledger.records import encode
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
    leaves = [merkle.leaf_hash(bytes.fromhex(leaf)) for leaf in published["leaves_hex"]]
    roots = [merkle.EMPTY.extended(leaves[:size]).root().hex() for size in range(9)]
    assert roots == published["roots_by_size"]


@given(st.lists(st.binary(max_size=4), max_size=70), st.integers(0, 70))
def test_the_root_does_not_depend_on_how_leaves_are_batched(leaves, cut):
    hashes = [merkle.leaf_hash(leaf) for leaf in leaves]
    assert merkle.EMPTY.extended(hashes[:cut]).extended(hashes[cut:]).root() == tree_hash(leaves)


def test_published_signed_notes(vectors):
    for example in vectors("signed_note")["examples"]:
        name, _, key = example["vkey"].split("+", 2)
        wire = b"\0\0\0\x0bssh-ed25519\0\0\0\x20" + b64decode(key)[1:]
        public, note = "ssh-ed25519 " + b64encode(wire).decode(), example["note"].encode()
        assert notes.signed_text(note, name, public) == example["text"].encode()
        for at in range(len(note)):
            changed = note[:at] + bytes([note[at] ^ 1]) + note[at + 1 :]
            assert notes.signed_text(changed, name, public) is None


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers(1 - 2**53, 2**53 - 1) | st.text(),
        lambda inner: (
            st.lists(inner) | st.dictionaries(st.text(st.characters(codec="ascii")), inner)
        ),
        max_leaves=12,
    )
)
def test_the_encoding_is_rfc_8785_within_its_subset(value):
    assert encode(value) == rfc8785.dumps(value)


def test_a_real_ledger_is_canonical_and_its_checkpoint_is_the_rfcs_root(team):
    team.reach("spent")
    bodies = [body for (body,) in forge.sql(team, "SELECT body FROM events ORDER BY position")]
    assert bodies == [rfc8785.dumps(json.loads(body)) for body in bodies]
    origin, size, root = team.cli("checkpoint").out.split("\n")[:3]
    assert (origin, int(size), b64decode(root)) == (team.id, len(bodies), tree_hash(bodies))


def test_published_wilson_intervals(vectors):
    for case in vectors("wilson")["cases"]:
        bounds = [float(bound) for bound in wilson(case["k"], case["n"], "0.95")]
        assert [round(bound, 4) for bound in bounds] == case["published"]
        assert bounds == pytest.approx(case["recomputed"], abs=1e-14)


@pytest.mark.parametrize("confidence", ["0.5", "0.8", "0.9", "0.95", "0.99", "0.999999"])
def test_z_is_the_normal_quantile(confidence):
    expected = -NormalDist().inv_cdf(float((1 - Decimal(confidence)) / 2))
    assert float(z_score(confidence)) == pytest.approx(expected, rel=1e-13)


@given(st.integers(1, 10**7).flatmap(lambda of: st.tuples(st.integers(0, of), st.just(of))))
def test_an_interval_holds_its_estimate_and_stays_in_range(ratio):
    hits, of = ratio
    low, high = wilson(hits, of, "0.95")
    assert 0 <= low <= Decimal(hits) / of <= high <= 1
    assert (low == 0, high == 1) == (hits == 0, hits == of)
