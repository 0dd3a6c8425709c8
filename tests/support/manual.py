"""The commands of a page of the manual, to run as they are written."""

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


class Page:
    """`words` has what a reader would put in place of the page's, such as an ID."""

    def __init__(self, name):
        self.name, self.left, self.words, self.printed = name, commands_on(name), {}, ""

    def block(self, language, number=0):
        return blocks(self.name, language)[number]

    def run(self, *starts, code=0):
        """For each, the first command that starts so and has not been run."""
        for start in starts:
            self.left.remove(command := next(each for each in self.left if each.startswith(start)))
            self.aside(command, code)

    def rest(self):
        self.run(*self.left)

    def aside(self, command, code=0):
        """Also for a step that the page only speaks of."""
        command, *output = re.split(" >>? ", command)
        ran = cli(*(self.words.get(word, word) for word in shlex.split(command)))
        assert ran.code == code, f"{command}\n{ran.out}{ran.err}"
        for name in output:
            Path(name.strip('"$')).write_text(ran.out, encoding="utf-8")
        if proposal := re.search(r"Proposal (\w+)", ran.out):
            self.words["ID"] = proposal[1]
        self.printed += ran.out

    def approve(self):
        self.aside("approve ID --conflicts none --key reviewer")

    def approved(self, *starts):
        for start in starts:
            self.run(start)
            self.approve()
