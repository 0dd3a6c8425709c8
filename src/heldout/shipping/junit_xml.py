"""Parsing a JUnit XML report into elements, without the tests' captured output."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.parsers import expat

from heldout.files.file_io import MAX_NESTING_DEPTH
from heldout.files.spelling import BadValue, quote_value

JUNIT_SUITE_TAGS = "testsuites", "testsuite"


@dataclass(slots=True)
class XmlElement:
    tag: str
    """The XML tag in lower case with no namespace, or `#comment` for a comment."""
    attributes: dict[str, str]
    line: int
    children: list["XmlElement"] = field(default_factory=list)
    text: list[str] = field(default_factory=list)
    """The element's text, kept only for a property, a comment and a suite's standard error."""

    def get_xml_attribute(self, attribute: str) -> str:
        return self.attributes.get(attribute, "").strip()

    def read_int_xml_attribute(self, attribute: str) -> int:
        """Return an XML attribute as an integer, or 0 if the attribute is absent."""
        try:
            return int(self.get_xml_attribute(attribute) or 0)
        except ValueError:
            raise make_invalid_junit_error(self.line, f'"{attribute}" is not a whole number') from None

    def find_xml_elements_by_tag(self, *tags: str) -> Iterator["XmlElement"]:
        """Yield each element with one of the tags, from this element and all its descendants."""
        if self.tag in tags:
            yield self
        for child in self.children:
            yield from child.find_xml_elements_by_tag(*tags)


def make_invalid_junit_error(line: int, cause: str) -> BadValue:
    return BadValue(f"line {line}: {cause}", "Give the test runner's JUnit XML.", "bad_junit")


def parse_junit_xml(data: bytes) -> XmlElement:
    """Return a JUnit report's root element. Raise BadInput unless it is a well-formed suite."""
    parser, document = expat.ParserCreate(), XmlElement("#document", {}, 0)
    stack = [document]

    def open_element(tag: str, attributes: dict[str, str]) -> None:
        element = XmlElement(tag.rpartition(":")[2].lower(), attributes, parser.CurrentLineNumber)
        if len(stack) == 1 and element.tag not in JUNIT_SUITE_TAGS:
            raise make_invalid_junit_error(element.line, f"its root is {quote_value(tag)}, which is not a test suite")
        if len(stack) > MAX_NESTING_DEPTH:
            raise make_invalid_junit_error(element.line, "elements are nested too deeply")
        stack[-1].children.append(element)
        stack.append(element)

    def keep_text(text: str) -> None:
        tag = stack[-1].tag
        if tag == "property" or (tag == "system-err" and stack[-2].tag in JUNIT_SUITE_TAGS):
            stack[-1].text.append(text)

    def keep_comment(text: str) -> None:
        stack[-1].children.append(XmlElement("#comment", {}, parser.CurrentLineNumber, text=[text]))

    def refuse_doctype(*_declaration: object) -> None:
        raise make_invalid_junit_error(parser.CurrentLineNumber, "it has a DOCTYPE, which could declare entities")

    parser.StartDoctypeDeclHandler = refuse_doctype
    parser.StartElementHandler = open_element
    parser.EndElementHandler = lambda _tag: stack.pop()
    parser.CharacterDataHandler = keep_text
    parser.CommentHandler = keep_comment
    try:
        parser.Parse(data, True)
    except expat.ExpatError as error:
        cause = f"the XML is damaged or cut short ({expat.ErrorString(error.code)})"
        raise make_invalid_junit_error(error.lineno, cause) from None
    except (ValueError, LookupError, OverflowError, Warning):
        # The declaration can name any of Python's codecs, and each objects in its own way.
        raise make_invalid_junit_error(1, "its encoding cannot be read") from None
    return next(document.find_xml_elements_by_tag(*JUNIT_SUITE_TAGS))
