"""Real git repositories with sample histories, written through git-fast-import(1)."""

import os
import subprocess
from pathlib import Path

AUTHOR = "Sample Author <author@example.invalid>"


class Link(str):
    """In place of a file's text: a symbolic link's target."""


def git(folder, *arguments, given=b""):
    environment = {name: value for name, value in os.environ.items() if name[:4] != "GIT_"}
    environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    identity = ("-c", "user.name=Sample Author", "-c", "user.email=author@example.invalid")
    command = ["git", *identity, "-C", folder, *arguments]
    done = subprocess.run(command, input=given, capture_output=True, env=environment)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode().strip()


class Repository:
    """Files are given as {path: text, bytes, a Link, or None to delete}. None is checked out."""

    def __init__(self, folder, *options):
        self.folder = Path(folder).absolute()
        self.folder.mkdir(parents=True)
        self.url = self.folder.as_uri()
        self.tips = {}
        self._clock = 1_600_000_000
        self.git("init", "-q", "--template=", "--initial-branch=main", *options)

    def git(self, *arguments, given=b""):
        return git(self.folder, *arguments, given=given)

    def commit(self, files, branch="main", start=None, merge=None):
        """`start` begins a branch. A merge's files are its change from the first parent."""
        return self.commits([files], branch, start, merge)[0]

    def commits(self, changes, branch="main", start=None, merge=None):
        stream, parent = [], start or self.tips.get(branch)
        for mark, files in enumerate(changes, 1):
            self._clock += 60
            head = f"commit refs/heads/{branch}\nmark :{mark}\n"
            head += f"committer {AUTHOR} {self._clock} +0000\ndata 7\nSample\n"
            head += f"from {parent}\n" if parent and mark == 1 else ""
            head += f"merge {merge}\n" if merge and mark == 1 else ""
            stream += [head.encode(), *map(_file, files.items()), b"\nget-mark :%d\n" % mark]
        ids = self.git("fast-import", "--quiet", "--force", given=b"".join(stream)).split()
        self.tips[branch] = ids[-1]
        return ids

    def clone(self, folder, *options):
        self.git("config", "uploadpack.allowFilter", "true")
        self.git("clone", "-q", "--bare", *options, self.url, Path(folder).absolute())
        return Path(folder).absolute()


def _file(item):
    path, content = item
    quoted = b'"%s"' % b"".join(b"\\%03o" % byte for byte in os.fsencode(path))
    if content is None:
        return b"D %s\n" % quoted
    mode = b"120000" if isinstance(content, Link) else b"100644"
    data = content if isinstance(content, bytes) else content.encode()
    return b"M %s inline %s\ndata %d\n%s\n" % (mode, quoted, len(data), data)
