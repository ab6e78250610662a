"""Child processes that cannot outlive the supervisor, even when it gets SIGKILL."""

import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

# Reads until the supervisor's end of the pipe closes. The last line names the user's command while it runs.
REAPER = """
while read -r line; do command=$line; done
kill -KILL -"$1" $command 2>/dev/null
rm -rf "$2" 2>/dev/null || { sleep 1; rm -rf "$2"; }
"""


class Processes:
    def __init__(self, directory: Path) -> None:
        self._logs = directory / "logs"
        self._logs.mkdir()
        quiet = subprocess.DEVNULL
        # Holds the process group open, so that its id is never someone else's.
        self._leader = subprocess.Popen(["sleep", "infinity"], stdin=quiet, stdout=quiet, stderr=quiet, process_group=0)
        self._reaper = subprocess.Popen(
            ["sh", "-c", REAPER, "reaper", str(self._leader.pid), directory],
            stdin=subprocess.PIPE,
            stdout=quiet,
            bufsize=0,
            process_group=0,
        )

    def spawn(
        self, name: str, argv: Sequence[str | Path], env: Mapping[str, str] | None = None, keep: Sequence[int] = ()
    ) -> subprocess.Popen[bytes]:
        with self.log(name).open("ab") as log:
            return subprocess.Popen(
                argv,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=env,
                pass_fds=keep,
                process_group=self._leader.pid,
            )

    def log(self, name: str) -> Path:
        return self._logs / f"{name}.log"

    def guard(self, pid: int | None) -> None:
        """Names the one process outside the group that must die too: the user's command, which keeps the terminal."""
        assert self._reaper.stdin
        self._reaper.stdin.write(f"{pid or ''}\n".encode())

    def stop(self) -> None:
        """Kills every child and removes the directory."""
        self._reaper.communicate()
