"""Access to the internals of a `heldout.Ledger`, which users do not get."""

from heldout.client.connection import Connection


def get_connection(ledger) -> Connection:
    return ledger._connection
