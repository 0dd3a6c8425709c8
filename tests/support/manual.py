"""The commands in the manual, to run as they are written."""

import re
import shlex
from pathlib import Path

from support.cli import cli

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.M | re.S)


def commands_on(page):
    text = "".join(blocks(page, "sh")).replace("\\\n", "")
    found = re.findall(r"(?:^|^exec |&& )heldout ((?:(?!&&| #).)*)", text, re.M)
    return [" ".join(command.split()) for command in found]


class Walkthrough:
    """A reader who follows some pages of the manual, and runs each of their commands once."""

    def __init__(self, pages):
        self.pages = pages
        self.left = [command for page in pages for command in commands_on(page)]
        # What the reader types in place of a word on the page, such as ID.
        self.words = {}
        self.printed = ""

    def blocks(self, language):
        return [block for page in self.pages for block in blocks(page, language)]

    def block(self, language, number=0):
        return self.blocks(language)[number]

    def run(self, *starts, code=0):
        """For each prefix, run the first command that starts with it and has not been run."""
        for start in starts:
            self.left.remove(command := next(each for each in self.left if each.startswith(start)))
            self.aside(command, code)

    def rest(self):
        self.run(*self.left)

    def aside(self, command, code=0):
        """Run any command, such as a step that the page mentions and does not show."""
        command, *output = re.split(" >>? ", command)
        ran = cli(*(self.words.get(word, word) for word in shlex.split(command)))
        assert ran.code == code, f"{command}\n{ran.out}{ran.err}"
        for name in output:
            Path(name.strip('"$')).write_text(ran.out, encoding="utf-8")
        if proposal := re.search(r"Proposal (\w+)", ran.out):
            self.words["ID"] = proposal[1]
        if ledger := re.search(r"id is ([0-9a-f]{64})", ran.out):
            self.words["LEDGER-ID"] = ledger[1]
        self.printed += ran.out

    def approve(self):
        self.aside("approve ID --conflicts none --key reviewer")

    def approved(self, *starts):
        for start in starts:
            self.run(start)
            self.approve()
