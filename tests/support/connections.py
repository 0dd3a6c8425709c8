"""Access to the internals of a `heldout.Ledger`, which users do not get."""


def get_connection(ledger):
    return ledger._connection
