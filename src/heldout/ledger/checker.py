"""Many signatures at once, in threads or in a second process that runs this module."""

import os
import pickle
import sys
from contextlib import suppress
from threading import Thread
from typing import TYPE_CHECKING

from heldout.ledger.notes import Claim, is_exactly_signed

if TYPE_CHECKING:
    from subprocess import Popen

_THREADS = min(os.cpu_count() or 1, 4)


def sound_claims(claims: list[Claim]) -> set[Claim]:
    waiting, sound = iter(claims), set[Claim]()

    def check() -> None:
        for claim in waiting:
            if is_exactly_signed(*claim):
                sound.add(claim)

    threads = [Thread(target=check) for _ in range(_THREADS - 1)]
    for thread in threads:
        thread.start()
    check()
    for thread in threads:
        thread.join()
    return sound


class Checker:
    """If its process cannot start, or dies, the work is done in this one."""

    def __init__(self) -> None:
        self._process: Popen[bytes] | None = None
        self._claims: list[Claim] = []

    def start(self) -> None:
        from subprocess import DEVNULL, PIPE, Popen

        # -P, or it would import from the working folder, which may be anyone's.
        command = [sys.executable, "-P", "-m", __name__]
        with suppress(OSError):
            self._process = Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL)

    def exchange(self, claims: list[Claim]) -> set[Claim]:
        """Hand these over, and get the sound ones among those that were handed over last."""
        earlier, self._claims = self._claims, claims
        if (process := self._process) and process.stdin and process.stdout:
            try:
                sound: set[Claim] = pickle.load(process.stdout) if earlier else set()
                if claims:
                    pickle.dump(claims, process.stdin)
                    process.stdin.flush()
                return sound
            except (OSError, EOFError, pickle.UnpicklingError):
                self.close()
        return sound_claims(earlier)

    def close(self) -> None:
        if process := self._process:
            self._process = None
            with suppress(OSError), process:
                process.kill()


def _serve() -> None:
    with suppress(EOFError):
        while True:
            pickle.dump(sound_claims(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
