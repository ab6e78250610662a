"""A bare git repository, so that trees, archives, merges and comparisons are git's own."""

import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

# The caller's configuration (hooks, signing, autocrlf, a global ignore file) must not shape a commit.
_ISOLATED = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_LITERAL_PATHSPECS": "1", "TZ": "UTC"}


class GitError(Exception):
    pass


@dataclass(frozen=True)
class Entry:
    mode: str
    type: str
    sha: str
    size: int | None
    path: str

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def is_link(self) -> bool:
        return self.mode == "120000"


@dataclass(frozen=True)
class Commit:
    sha: str
    tree: str
    parents: list[str]
    author: str
    date: str
    message: str


@dataclass(frozen=True)
class Change:
    status: str  # git's letter: A, D, M, R or T
    old_path: str
    path: str
    old_mode: str
    mode: str
    sha: str
    additions: int
    deletions: int


def _git(*args: str, cwd: Path, env: dict[str, str] | None = None) -> bytes:
    environment = {"PATH": os.environ["PATH"], **_ISOLATED, **(env or {})}
    done = subprocess.run(["git", *args], cwd=cwd, env=environment, capture_output=True, check=False)
    if done.returncode:
        raise GitError(f"git {' '.join(args)}: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


class Repository:
    def __init__(self, path: Path) -> None:
        self.path = path
        path.mkdir(parents=True)
        self._text("init", "--bare", "--quiet", "--initial-branch=main", "--template=")

    def _text(self, *args: str, env: dict[str, str] | None = None) -> str:
        return _git(*args, cwd=self.path, env=env).decode().removesuffix("\n")

    def store(self, directory: Path) -> str:
        """Stores every file of a directory, ignored ones too, and returns the tree."""
        with tempfile.TemporaryDirectory(dir=self.path) as scratch:
            env = {"GIT_DIR": str(self.path), "GIT_WORK_TREE": str(directory), "GIT_INDEX_FILE": f"{scratch}/index"}
            _git("add", "--all", "--force", cwd=directory, env=env)
            return _git("write-tree", cwd=directory, env=env).decode().strip()

    def commit(self, tree: str, parents: list[str], author: str, message: str) -> str:
        identity = {"NAME": author, "EMAIL": f"{author}@example.com"}
        env = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in identity.items()}
        return self._text("commit-tree", tree, *(f"-p{parent}" for parent in parents), "-m", message, env=env)

    def set_ref(self, ref: str, sha: str) -> None:
        self._text("update-ref", ref, sha)

    def delete_ref(self, ref: str) -> None:
        self._text("update-ref", "-d", ref)

    def resolve(self, name: str, kind: str = "commit") -> str | None:
        """The object of that kind which a SHA, branch or ref names."""
        try:
            return self._text("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{{kind}}}")
        except GitError:
            return None

    def branches_with(self, sha: str) -> list[str]:
        return self._text("for-each-ref", "--format=%(refname:short)", "--contains", sha, "refs/heads").split()

    def read_commit(self, sha: str) -> Commit:
        fields = self._text("show", "--no-patch", "--format=%H%x00%T%x00%P%x00%an%x00%aI%x00%B", sha).split("\0")
        return Commit(fields[0], fields[1], fields[2].split(), fields[3], fields[4], fields[5].strip())

    def log(self, base: str, head: str) -> list[str]:
        """The commits that only `head` has, oldest first."""
        return self._text("rev-list", "--reverse", f"{base}..{head}").split()

    def merge_base(self, one: str, other: str) -> str:
        return self._text("merge-base", one, other)

    def merged_tree(self, base: str, head: str) -> str | None:
        """None when the two conflict."""
        try:
            return self._text("merge-tree", "--write-tree", base, head)
        except GitError:
            return None

    def entries(self, tree: str, *, recursive: bool) -> list[Entry]:
        listing = self._text("ls-tree", "-z", "--long", *(["-r", "-t"] if recursive else []), tree)
        found = []
        for line in filter(None, listing.split("\0")):
            facts, _, path = line.partition("\t")
            mode, kind, sha, size = facts.split()
            found.append(Entry(mode, kind, sha, None if size == "-" else int(size), path))
        return found

    def entry(self, commit: str, path: str) -> Entry | None:
        return next((entry for entry in self.entries(commit, recursive=True) if entry.path == path), None)

    def blob(self, sha: str) -> bytes:
        return _git("cat-file", "blob", sha, cwd=self.path)

    def archive(self, commit: str, prefix: str, form: str = "tar.gz", path: str | None = None) -> bytes:
        """Honours `export-ignore` and `export-subst`, as both forges do: an archive is not the tree."""
        paths = ["--", path] if path else []
        return _git("archive", f"--format={form}", f"--prefix={prefix}/", commit, *paths, cwd=self.path)

    def changes(self, base: str, head: str) -> list[Change]:
        raw = iter(self._text("diff-tree", "-r", "-z", "-M", "--raw", base, head).split("\0")[:-1])
        counts = iter(self._text("diff-tree", "-r", "-z", "-M", "--numstat", base, head).split("\0"))
        found = []
        for facts in raw:
            old_mode, mode, old_sha, sha, status = facts.removeprefix(":").split()
            old_path = path = next(raw)
            added, deleted = (0 if count == "-" else int(count) for count in next(counts).split("\t")[:2])
            if status.startswith("R"):
                path = next(raw)
                next(counts), next(counts)
            found.append(
                Change(status[0], old_path, path, old_mode, mode, old_sha if status == "D" else sha, added, deleted)
            )
        return found

    def check_out(self, sha: str, directory: Path) -> None:
        """A shallow, detached checkout, as a runner makes it."""
        directory.mkdir(parents=True)
        _git("init", "--quiet", "--template=", cwd=directory)
        _git("fetch", "--quiet", "--depth=1", self.path.as_uri(), sha, cwd=directory)
        _git("checkout", "--quiet", "--detach", sha, cwd=directory)
