"""A licence is permissive only where that is clear."""

import json
import textwrap

import pytest
from identify.vendor.licenses import LICENSES

from heldout.curation.licences import spdx
from heldout.curation.licences.repository_licence import detect_licence, is_licence_file, is_permissive_licence
from heldout.errors import BadInput

TEXTS = dict(LICENSES)
MIT, APACHE, GPL, BSD = (TEXTS[name] for name in ("MIT", "Apache-2.0", "GPL-3.0", "BSD-3-Clause"))
UNKNOWN = "NOASSERTION"


def of(files):
    return detect_licence({name: text.encode() for name, text in files.items()})


def npm(licence):
    return {"package.json": json.dumps({"license": licence})}


@pytest.mark.parametrize("name", TEXTS)
def test_each_text_is_known_and_no_text_with_a_rider_is(name):
    assert of({"LICENSE": TEXTS[name]}) == name
    assert of({"LICENSE": TEXTS[name] + "\nNot for commercial use."}) == UNKNOWN


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("\ufeff" + MIT.replace("\n", "\r\n"), "MIT"),
        (MIT.replace("MIT License", "# The MIT Licence (MIT)\n===").replace('"', "“"), "MIT"),
        (MIT.replace("Copyright (c) [year]", "© 2020-2024 <sample@example.org>"), "MIT"),
        (textwrap.fill(MIT[MIT.index("Permission") :], 30), "MIT"),
        (BSD.replace("the copyright holder", "Sample Ltd").replace("\n2. ", "\n* "), "BSD-3-Clause"),
        (APACHE.partition("END OF TERMS")[0], "Apache-2.0"),
        (APACHE.replace("[yyyy] [name of copyright owner]", "2024 Sample"), "Apache-2.0"),
        (APACHE[APACHE.index("Licensed under the Apache") :], "Apache-2.0"),
        (MIT + TEXTS["ISC"], "ISC AND MIT"),
        (MIT + GPL, "GPL-3.0 AND MIT"),
    ],
    ids=range(10),
)
def test_layout_and_the_holders_name_do_not_count(text, name):
    assert of({"LICENSE.md": text}) == name


@pytest.mark.parametrize(
    "text",
    [
        MIT.replace("THE SOFTWARE IS", "The Software shall be used for Good, not Evil.\nTHE SOFTWARE IS"),
        '"Commons Clause" License Condition v1.0\n' + MIT,
        MIT.replace(", and/or sell", ""),
        MIT.replace("is hereby granted", "is not hereby granted"),
        MIT.replace("[fullname]", "Sample. Non-commercial use only."),
        MIT + "\n禁止商用",
        MIT + "\nhttps://example.org/more-terms",
        BSD.replace("THIS SOFTWARE IS", "4. Advertising must name the holder.\nTHIS SOFTWARE IS"),
        MIT[:600],
        MIT + " " * 300_000,
        "Copyright 2024 Sample. All rights reserved.",
        "docs/LICENSE",
        "",
    ],
    ids=range(13),
)
def test_a_changed_text_is_unknown_whatever_the_manifest_says(text):
    assert of({"LICENSE": text}) == of({"LICENSE": text} | npm("MIT")) == UNKNOWN


@pytest.mark.parametrize(
    ("files", "expression"),
    [
        ({}, UNKNOWN),
        ({"README.md": MIT}, UNKNOWN),
        (npm("mit"), "MIT"),
        (npm({"type": "ISC"}), "ISC"),
        (npm("BSD"), UNKNOWN),
        (npm("UNLICENSED"), UNKNOWN),
        (npm("BSD") | {"LICENSE": BSD}, "BSD-3-Clause"),
        (npm("ISC") | {"LICENSE": MIT}, "ISC AND MIT"),
        (npm("MIT") | {"LICENSE": GPL}, UNKNOWN),
        (npm("GPL-3.0-only") | {"LICENSE": MIT}, UNKNOWN),
        (npm("UNLICENSED") | {"LICENSE": MIT}, UNKNOWN),
        (npm("GPL-3.0-or-later") | {"COPYING": GPL}, "GPL-3.0-or-later"),
        (npm("SEE LICENSE IN LICENSE") | {"LICENSE": MIT}, "MIT"),
        (npm("SEE LICENSE IN EULA.txt") | {"LICENSE": MIT}, UNKNOWN),
        ({"LICENSE": MIT, "COPYING": GPL}, "GPL-3.0 AND MIT"),
        (npm("(MIT OR GPL-3.0)") | {"LICENSE": MIT, "COPYING": GPL}, "MIT OR GPL-3.0"),
        ({"package.json": "{", "LICENSE": MIT}, UNKNOWN),
        ({"package.json": "[" * 100_000}, UNKNOWN),
        ({"pyproject.toml": '[project]\nlicense = "Apache-2.0"'}, "Apache-2.0"),
        ({"pyproject.toml": '[project]\nlicense = {file = "LICENSE"}', "LICENSE": MIT}, "MIT"),
        ({"pyproject.toml": '[tool.poetry]\nlicense = "Proprietary"', "LICENSE": MIT}, UNKNOWN),
        ({"setup.cfg": "[metadata]\nlicense = MIT"}, "MIT"),
        ({"setup.cfg": "[metadata]\nclassifiers =\n License :: Freeware", "LICENSE": MIT}, UNKNOWN),
    ],
)
def test_sources_must_agree_where_it_matters(files, expression):
    assert of(files) == expression


def test_which_files_are_read():
    picked = ["LICENSE", "licence.md", "LICENSE-MIT", "COPYING.LESSER", "UNLICENSE", "setup.cfg"]
    assert list(filter(is_licence_file, [*picked, "setup.py", "package-lock.json"])) == picked


@pytest.mark.parametrize(
    ("expression", "permissive"),
    [
        ("mit", True),
        ("MIT OR GPL-3.0-only", True),
        ("MIT AND GPL-3.0-only", False),
        ("MIT OR ISC AND GPL-3.0-only", True),
        ("(MIT OR ISC) AND GPL-3.0-only", False),
        ("((GPL-2.0-only OR MIT) AND (ISC))", True),
        ("GPL-2.0-only WITH Classpath-exception-2.0", False),
        ("JSON", False),
        ("LicenseRef-MIT", False),
        ("MIT OR", False),
        (UNKNOWN, False),
        ("", False),
    ],
)
def test_or_needs_one_and_and_needs_all(expression, permissive):
    assert is_permissive_licence(expression) is permissive


def test_a_typed_expression_has_one_spelling():
    assert spdx.normalize_spdx_expression(" (mit or apache-2.0) ") == "MIT OR Apache-2.0"
    assert spdx.normalize_spdx_expression("noassertion") == UNKNOWN


@pytest.mark.parametrize(("text", "cause"), [("MIT OR BSD", 'does not list "bsd"'), ("(MIT", "not an"), ("", "not an")])
def test_a_bad_expression_is_refused(text, cause):
    with pytest.raises(BadInput, match=cause) as error:
        spdx.normalize_spdx_expression(text)
    assert error.value.reason == "bad_licence"
