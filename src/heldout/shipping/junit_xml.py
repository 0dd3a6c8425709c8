"""The elements of a JUnit XML report, without the tests' own output."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.parsers import expat

from heldout.files.file_io import DEEPEST
from heldout.files.spelling import Misspelt, quoted

SUITES = "testsuites", "testsuite"


@dataclass(slots=True)
class Element:
    tag: str
    """In lower case, with no namespace. A comment is the element `#comment`."""
    attributes: dict[str, str]
    line: int
    children: list["Element"] = field(default_factory=list)
    text: list[str] = field(default_factory=list)
    """Kept only for a property, a comment and a suite's standard error."""

    def get(self, attribute: str) -> str:
        return self.attributes.get(attribute, "").strip()

    def count(self, attribute: str) -> int:
        """Return an attribute's whole number, or 0 if there is no such attribute."""
        try:
            return int(self.get(attribute) or 0)
        except ValueError:
            raise not_junit(self.line, f'"{attribute}" is not a whole number') from None

    def find(self, *tags: str) -> Iterator["Element"]:
        """Yield this element and those at any depth inside it, if they have one of the tags."""
        if self.tag in tags:
            yield self
        for child in self.children:
            yield from child.find(*tags)


def not_junit(line: int, cause: str) -> Misspelt:
    return Misspelt(f"line {line}: {cause}", "Give the test runner's JUnit XML.", "bad_junit")


def parse_report(data: bytes) -> Element:
    """Return the root element. Raises Misspelt unless it is a suite, in well-formed XML."""
    parser, document = expat.ParserCreate(), Element("#document", {}, 0)
    opened = [document]

    def start(tag: str, attributes: dict[str, str]) -> None:
        element = Element(tag.rpartition(":")[2].lower(), attributes, parser.CurrentLineNumber)
        if len(opened) == 1 and element.tag not in SUITES:
            raise not_junit(element.line, f"its root is {quoted(tag)}, which is not a test suite")
        if len(opened) > DEEPEST:
            raise not_junit(element.line, "elements are nested too deeply")
        opened[-1].children.append(element)
        opened.append(element)

    def keep_text(text: str) -> None:
        tag = opened[-1].tag
        if tag == "property" or (tag == "system-err" and opened[-2].tag in SUITES):
            opened[-1].text.append(text)

    def keep_comment(text: str) -> None:
        opened[-1].children.append(Element("#comment", {}, parser.CurrentLineNumber, text=[text]))

    def refuse_doctype(*_declaration: object) -> None:
        raise not_junit(parser.CurrentLineNumber, "it has a DOCTYPE, which could declare entities")

    parser.StartDoctypeDeclHandler = refuse_doctype
    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _tag: opened.pop()
    parser.CharacterDataHandler = keep_text
    parser.CommentHandler = keep_comment
    try:
        parser.Parse(data, True)
    except expat.ExpatError as error:
        cause = f"the XML is damaged or cut short ({expat.ErrorString(error.code)})"
        raise not_junit(error.lineno, cause) from None
    except (ValueError, LookupError, OverflowError, Warning):
        # The declaration can name any of Python's codecs, and each objects in its own way.
        raise not_junit(1, "its encoding cannot be read") from None
    return next(document.find(*SUITES))
