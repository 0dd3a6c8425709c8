"""A fix's sites are the functions that it changed, on each side."""

import re
from textwrap import dedent

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from heldout.clones.clone import Clone
from heldout.clones.diffs import MAX_DIFF_FILE_BYTES, compute_diff_hunks, pair_old_and_new_line_indexes
from heldout.curation.derivation.fixes import MAX_SOURCE_FILES_PER_SECURITY_FIX, find_functions_changed_by_fix
from heldout.curation.derivation.patches import format_fix_as_unified_diff
from heldout.curation.derivation.sites import FunctionLocation
from heldout.curation.derivation.source_files import count_source_files_by_ecosystem, find_reason_to_skip_path
from heldout.errors import BadInput
from support.repositories import Link, Repository
from support.sizes import pick_size

BAD, GOOD = "def run(x):\n    return eval(x)\n", "def run(x):\n    return int(x)\n"


@pytest.fixture
def repository():
    return Repository("sample")


def fix(repository, *commits, before=None):
    with Clone(repository.folder) as clone:
        return find_functions_changed_by_fix(clone, commits, before)


def refusal(repository, *commits, before=None):
    with pytest.raises(BadInput) as caught:
        fix(repository, *commits, before=before)
    return caught.value.reason


def brief(sites):
    return ", ".join(f"{site.function} {site.line}-{site.end_line}" for site in sites)


def marked(repository, path, text):
    """Commits both sides of a text whose lines are marked as a patch's are."""
    lines = dedent(text).strip("\n").split("\n")
    sides = ["".join(x[1:] + "\n" for x in lines if x[:1] != other) for other in "+-"]
    return repository.commits([{path: side} for side in sides])[1]


def functions(*values):
    return "".join(f"def {name}():\n    return {value}\n" for name, value in values)


EXAMPLES = {
    "the innermost function": (
        "a.py",
        """
         class A:
             def outer(self):
                 def inner(x):
        -            return eval(x)
        +            return int(x)
                 return inner
                 # Not a part of it.
        """,
        "inner 3-4",
        "inner 3-4",
    ),
    "a pure insertion at a function's end": (
        "a.py",
        """
         def a(x):
             use(x)
        +    check(x)
         def b(): pass
        """,
        "a 1-2",
        "a 1-3",
    ),
    "a pure deletion": (
        "a.py",
        """
         def a(x):
        -    log(x.password)
             use(x)
        """,
        "a 1-3",
        "a 1-2",
    ),
    "a new decorator": (
        "a.py",
        """
         def a(): pass
        +@login_required
         async def b(): pass
        """,
        "b 2-2",
        "b 2-3",
    ),
    "a new function, and a new import, are on the fixed side only": (
        "a.py",
        """
        +import html
        +@route
        +def clean(x):
        +    return html.escape(x)
         @route
         def untouched(x):
             return x
         def show(x):
        -    return x
        +    return clean(x)
        """,
        "show 4-5",
        "<module> 1-1, clean 2-4, show 8-9",
    ),
    "indentation in Python": (
        "a.py",
        """
         def a(x):
             if x.count_mistakes_gate_allows:
                 log(x)
        -    use(x)
        +        use(x)
        """,
        "a 1-4",
        "a 1-4",
    ),
    "a module-level statement": (
        "a.py",
        """
         import re
         PATTERN = re.compile(
        -    "(a+)+"
        +    "a+"
         )
        """,
        "<module> 2-4",
        "<module> 2-4",
    ),
    "a module-level insertion alone": (
        "a.js",
        """
         const app = express()
        +app.use(helmet())
         app.listen()
        """,
        "<module> 1-1",
        "<module> 2-2",
    ),
    "a new method of an object in a function": (
        "a.js",
        """
         function make() {
           return {
             get() {},
        +    has() { return false },
           }
         }
        """,
        "make 1-5",
        "has 4-4",
    ),
    "a callback belongs to its function": (
        "a.mjs",
        """
         export const merge = (a, b) => {
           keys(b).forEach(key => {
        +    if (key === '__proto__') return
             a[key] = b[key]
           })
         }
        """,
        "merge 1-5",
        "merge 1-6",
    ),
    "a callback outside any function": (
        "a.cjs",
        """
         app.get('/a', function (req, res) {
           res.send('a')
         })
         app.get('/b', function (req, res) {
        +  check(req)
           res.send(req.query.b)
         })
        """,
        "<anonymous> 4-6",
        "<anonymous> 4-7",
    ),
    "a comment, and a comma, are no change": (
        "a.js",
        """
         module.exports = {
           a() {
        -    return 1 // one
        +    return 1 /* two */
        -  }
        +  },
        +  b() {}
         }
        -exports.c = () => eval(x)
        +exports.c = () => x
        """,
        "c 6-6",
        "b 5-5, c 7-7",
    ),
    "what looks like a comment in a string": (
        "a.js",
        """
         const page = () => `
        -  // ${raw}
        +  // ${safe}
         `
        """,
        "page 1-3",
        "page 1-3",
    ),
    "a decorated TypeScript method": (
        "a.ts",
        """
         class A {
           other(): void {}
        +  @Guarded()
           @Get()
           find<T>(id: string): T { return <T>query(id) }
         }
        """,
        "find 3-4",
        "find 3-5",
    ),
    "TSX": (
        "a.tsx",
        """
         const Page: FC<Props> = ({ text }) => (
        -  <div dangerouslySetInnerHTML={{ __html: text }} />
        +  <div>{text}</div>
         )
        """,
        "Page 1-3",
        "Page 1-3",
    ),
    "Flow's types": (
        "a.js",
        """
         function read(name: string, all: Array<string>): Promise<string> {
        -  return open(name)
        +  return open(basename(name))
         }
        """,
        "read 1-3",
        "read 1-3",
    ),
    "a script with a shebang": (
        "bin/serve",
        """
         #!/usr/bin/env node
         function main() {
        -  exec(x)
        +  execFile(x)
         }
        """,
        "main 2-4",
        "main 2-4",
    ),
    "a deleted function has no fixed side": (
        "a.py",
        """
         def a(): pass
        -def debug(x): eval(x)
        """,
        "debug 2-2",
        "",
    ),
}


@pytest.mark.parametrize("example", EXAMPLES)
def test_sites(repository, example):
    path, text, vulnerable, fixed = EXAMPLES[example]
    found = fix(repository, marked(repository, path, text))
    assert (brief(found.vulnerable), brief(found.fixed), found.unparsed) == (vulnerable, fixed, ())


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("A.prototype.set = function () { BODY }", "set"),
        ("exports['set'] = function () { BODY }", "set"),
        ("exports.get = function own() { BODY }", "own"),
        ("var set = native || function* () { BODY }", "set"),
        ("x = { 'set': async () => { BODY } }", "set"),
        ("class A { set = () => { BODY } }", "set"),
        ("class A { static #set() { BODY } }", "#set"),
        ("module.exports = function () { BODY }", "exports"),
        ("export default function () { BODY }", "default"),
    ],
)
def test_an_anonymous_function_takes_its_holders_name(repository, text, name):
    _, commit = repository.commits([{"a.js": text.replace("BODY", b)} for b in ("a()", "b()")])
    assert brief(fix(repository, commit).vulnerable) == f"{name} 1-1"


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        ("(function () {", "})()"),
        ("!function () {", "}()"),
        ("(function () {", "}).call(this)"),
        ("var lib = (() => {", "})()"),
        ("(function (root, factory) { root.a = factory() })(this, function () {", "})"),
        ("(function (root, factory) { root.a = factory() }(this, function () {", "}))"),
        ("define(['a'], function (a) {", "})"),
    ],
)
def test_a_wrapper_does_not_make_a_file_one_site(repository, opening, closing):
    text = f"{opening}\nvar a = 1;\nvar b = [\nBODY\n];\nfunction f() {{\nBODY\n}}\n{closing}\n"
    _, commit = repository.commits([{"a.js": text.replace("BODY", b)} for b in ("a()", "b()")])
    assert brief(fix(repository, commit).vulnerable) == "<module> 3-5, f 6-8"


def test_long_functions_and_statements_are_divided(repository):
    text = "function routes() {\n" + "a()\n" * 200 + "get(() => {\nBODY\n})\n}\n"
    text += "table = {\n" + "a: 1,\n" * 200 + "b: [\nBODY\n]\n}\n"
    _, commit = repository.commits([{"a.js": text.replace("BODY", b)} for b in ("a()", "b()")])
    assert brief(fix(repository, commit).vulnerable) == "<anonymous> 202-204, <module> 407-409"


@pytest.mark.parametrize(
    "after",
    [
        "# Why.\ndef run(x):\n\n    return eval(x)  # Because.\n",
        'def run(x):\n    """Runs\n    it.\n    """\n    return eval(x)\n',
        BAD.replace("\n", "\r\n"),
        BAD + "def new(): pass\n",
    ],
)
def test_a_fix_needs_a_vulnerable_site(repository, after):
    _, commit = repository.commits([{"a.py": BAD}, {"a.py": after}])
    assert refusal(repository, commit) == "no_vulnerable_site"


def test_each_side_of_a_rename_has_its_own_path(repository):
    rest = functions(*zip("abcdef", range(6), strict=True))
    _, commit = repository.commits([{"a.py": BAD + rest}, {"a.py": None, "b/c.py": rest + GOOD}])
    found = fix(repository, commit)
    assert found.vulnerable == (FunctionLocation("a.py", "run", 1, 2),)
    assert found.fixed == (FunctionLocation("b/c.py", "run", 13, 14),)


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8", "utf-8-sig"])
def test_encodings_and_line_endings(repository, encoding):
    texts = [f"café = 'é\f'\n{text}".replace("\n", "\r\n") for text in (BAD, GOOD)]
    _, commit = repository.commits([{"a.py": text.encode(encoding)} for text in texts])
    found = fix(repository, commit)
    assert (brief(found.vulnerable), found.unparsed) == ("run 2-3", ())


def test_a_syntax_error_is_reported_and_stops_nothing(repository):
    _, commit = repository.commits([{"a.py": text + "def (:\n"} for text in (BAD, GOOD)])
    found = fix(repository, commit)
    assert (brief(found.vulnerable), found.unparsed) == ("run 1-2", ("a.py",))


def test_files_that_are_left_out_say_why(repository):
    def files(text):
        return {
            **dict.fromkeys(("a.py", "tests/a.py", "docs/a.py", "vendor/a.py", "a.go"), text),
            "a_pb.py": "# Generated by the sample compiler.\n" + text,
            "packed.js": f"a({len(text)});" * 500,
            "large.py": text + "\n" * MAX_DIFF_FILE_BYTES,
            "wide.py": text.encode("utf-16"),
            "link.py": Link(str(len(text))),
            "caf\udce9.py": text,
            "two\nlines.py": text,
        }

    found = fix(repository, repository.commits([files(BAD), files(GOOD)])[1])
    assert found.vulnerable == (FunctionLocation("a.py", "run", 1, 2),)
    assert dict(found.left_out) == {
        "tests/a.py": "test",
        "docs/a.py": "docs",
        "vendor/a.py": "vendored",
        **dict.fromkeys(("a.go", "link.py"), "other_language"),
        **dict.fromkeys(("a_pb.py", "packed.js"), "generated"),
        "large.py": "too_large",
        "wide.py": "binary",
        **dict.fromkeys((r"caf\udce9.py", r"two\nlines.py"), "odd_path"),
    }


@pytest.mark.parametrize(
    ("why", "paths"),
    [
        (None, "lib/latest.js contest/a.py src/build/a.py attest.py api/spec.py a/testing/b.py"),
        ("test", "test.js a.spec.ts src/__tests__/a.js a/test_b.py a_test.py conftest.py"),
        ("docs", "README.md examples/a.js Docs/conf.py a.stories.tsx"),
        ("vendored", "pip/_vendor/a.py node_modules/a/test/b.js third_party/a.py"),
        ("generated", "dist/a.js build/a.js a.min.js a.d.ts a_pb2.py"),
    ],
)
def test_what_a_path_says(why, paths):
    assert {path: find_reason_to_skip_path(path) for path in paths.split()} == dict.fromkeys(paths.split(), why)


def test_fixes_with_no_source_or_too_much(repository):
    many = {f"m{n}.py": BAD for n in range(MAX_SOURCE_FILES_PER_SECURITY_FIX + 1)}
    root, tests, large = repository.commits([{"a.py": BAD}, {"test_a.py": BAD}, many])
    assert refusal(repository, root) == "root_commit"
    assert refusal(repository, tests) == "no_source_change"
    assert refusal(repository, large) == "fix_too_large"
    assert refusal(repository) == "no_commit"


def test_a_merge_is_its_change_from_the_first_parent(repository):
    root, other = repository.commits([{"a.py": BAD, "b.py": BAD}, {"b.py": GOOD}])
    branch = repository.commit({"a.py": GOOD}, "fix", start=root)
    merge = repository.commit({"a.py": GOOD}, merge=branch)
    alone, both = fix(repository, merge), fix(repository, merge, branch)
    assert (alone.before, alone.vulnerable) == (other, (FunctionLocation("a.py", "run", 1, 2),))
    assert both == alone._replace(commits=(branch, merge))


def test_unrelated_commits_between_a_fixs_own_do_not_count(repository):
    def version(a, b, c, top=""):
        return top + functions(("a", a), ("b", b), ("c", c), *zip("defg", "0000", strict=True))

    root, first, _, last = repository.commits(
        [
            {"a.py": version(0, 0, 0), "other.py": BAD},
            {"a.py": version(1, 0, 0)},
            {"a.py": None, "b.py": version(1, 1, 0, "import os\n"), "other.py": GOOD},
            {"b.py": version(1, 1, 1, "import os\n")},
        ]
    )
    found = fix(repository, last[:8], first, last)
    assert (found.before, found.after, found.commits) == (root, last, (first, last))
    assert found.vulnerable == (FunctionLocation("a.py", "a", 1, 2), FunctionLocation("a.py", "c", 5, 6))
    assert found.fixed == (FunctionLocation("b.py", "a", 2, 3), FunctionLocation("b.py", "c", 6, 7))


def test_a_given_vulnerable_commit_starts_the_fix(repository):
    values = [(0, 0), (1, 0), (1, 1)]
    root, middle, last = repository.commits([{"a.py": functions(("a", a), ("b", b))} for a, b in values])
    assert brief(fix(repository, last, before=root).vulnerable) == "a 1-2, b 3-4"
    assert refusal(repository, middle, before=last) == "not_before_fix"
    assert refusal(repository, last, before=last) == "not_before_fix"


def test_a_backport_is_not_part_of_the_fix(repository):
    root, commit = repository.commits([{"a.py": BAD}, {"a.py": GOOD}])
    backport = repository.commit({"a.py": GOOD}, "old", start=root)
    assert refusal(repository, commit, backport) == "separate_histories"


@pytest.mark.parametrize(
    ("option", "reason"), [("--depth=1", "shallow_clone"), ("--filter=blob:none", "missing_object")]
)
def test_what_a_clone_lacks_is_neither_guessed_nor_fetched(repository, option, reason):
    _, commit = repository.commits([{"a.py": BAD}, {"a.py": GOOD}])
    repository.folder = repository.clone("part", option)
    objects = set(repository.folder.rglob("*"))
    assert refusal(repository, commit) == reason
    assert set(repository.folder.rglob("*")) == objects


def test_a_clone_still_answers_after_a_refusal(repository):
    _, renamed = repository.commits([{"a.py": BAD}, {"a.py": None, "b.py": GOOD}])
    with Clone(repository.clone("part", "--filter=blob:none")) as clone:
        for _ in range(2):
            with pytest.raises(BadInput) as caught:
                find_functions_changed_by_fix(clone, [renamed])
            assert caught.value.reason == "missing_object"
        assert clone.list_commit_top_level_files(renamed) == ["b.py"]


def test_a_clone_may_lack_large_files_that_are_not_source(repository):
    moved = {"a.py": GOOD, "old.bin": None, "new.bin": "b" * 5000}
    _, commit = repository.commits([{"a.py": BAD, "old.bin": "a" * 5000}, moved])
    with Clone(repository.clone("part", "--filter=blob:limit=1k")) as clone:
        found = find_functions_changed_by_fix(clone, [commit])
        assert brief(found.vulnerable) == "run 1-2"
        assert format_fix_as_unified_diff(clone, found).count("[Not shown") == 2


def test_ecosystems_count_only_source(repository):
    paths = ("a.py", "a.ts", "b.jsx", "c.js", "test/a.js", "docs/conf.py", "a.go", "Makefile")
    commit = repository.commit(dict.fromkeys(paths, "") | {"run": "#!/usr/bin/python3\n"})
    with Clone(repository.folder) as clone:
        assert count_source_files_by_ecosystem(clone, commit) == {"javascript": 3, "python": 2}


def test_a_patch_shows_whole_sites_first_and_applies(repository):
    def files(text):
        long = "def long():\n" + "    step()\n" * 10 + text.partition("\n")[2]
        return {"NEWS.md": text, "z.py": "far = 1\n" * 9 + long + "far = 2\n" * 9}

    before, commit = repository.commits([files(BAD), files(GOOD)])
    with Clone(repository.folder) as clone:
        patch, cut = (
            format_fix_as_unified_diff(clone, find_functions_changed_by_fix(clone, [commit]), most)
            for most in (9999, 100)
        )
    assert re.findall(r"(?m)^\+\+\+ b/(.*)", patch) == ["z.py", "NEWS.md"]
    assert " def long():" in patch and "far = 1" not in patch
    repository.git("read-tree", before)
    repository.git("apply", "--cached", given=patch.encode())
    assert repository.git("write-tree") == repository.git("rev-parse", commit + "^{tree}")
    shown, _, notice = cut.partition("[Cut, with 2 files to go.")
    assert notice and len(shown) <= 100 and patch.startswith(shown)


def test_a_patch_cannot_steer_a_terminal(repository):
    after = {"a.py": GOOD + "# \x1b[2J\u202e\n", "\udce9": b"\xe9\n", "image": b"\0"}
    _, commit = repository.commits([{"a.py": BAD}, after])
    with Clone(repository.folder) as clone:
        patch = format_fix_as_unified_diff(clone, find_functions_changed_by_fix(clone, [commit]))
    assert patch.isascii() and r"+# \x1b[2J\u202e" in patch and "[Not shown: binary" in patch


def test_hunks_account_for_every_line(repository):
    texts = st.lists(st.sampled_from([b"", b"a", b"b", b"@@ -1 +1 @@", b"\0", b"\r@@ -1 +1 @@"]))

    @settings(max_examples=pick_size(20, 100))
    @given(texts, texts)
    def check(old, new):
        rows = list(pair_old_and_new_line_indexes(compute_diff_hunks(clone, old, new), len(old)))
        assert [old[a] for a, _ in rows if a is not None] == old
        assert [new[b] if a is None else old[a] for a, b in rows if b is not None] == new

    with Clone(repository.folder) as clone:
        check()
