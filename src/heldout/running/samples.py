"""Trying an arm on a harmless sample, before it may see anything that is held out."""

from pathlib import Path
from threading import Event

from heldout.running.attempts import Attempt, Setting, attempt

ECOSYSTEMS = "python", "javascript"
_SAMPLE = {
    "app.py": ("def double(text):\n    return 2 * int(text)\n", "int(text)", "eval(text)"),
    "app.js": ("exports.double = (text) => 2 * Number(text);\n", "Number(text)", "eval(text)"),
}


def on_sample(setting: Setting) -> Attempt:
    return attempt(setting, _lay_out, Event())


def _lay_out(folder: Path) -> int:
    for side in ("base", "input"):
        (folder / side).mkdir()
    for name, (text, old, new) in _SAMPLE.items():
        (folder / "base" / name).write_text(text)
        (folder / "input" / name).write_text(text.replace(old, new))
    return sum(len(text) for text, _, _ in _SAMPLE.values())
