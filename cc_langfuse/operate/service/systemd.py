"""The systemd user unit: the shipped one, with its `ExecStart=` line replaced."""

from __future__ import annotations

import os
import re
from pathlib import Path

from cc_langfuse.operate.service.commands import ask, run
from cc_langfuse.operate.service.launch import Launch

UNIT = "cc-langfuse.service"
SYSTEMCTL = ("systemctl", "--user")
NEEDS_A_SESSION = "It needs your systemd user session: log in directly, without su or sudo, and run this again."


class Systemd:
    program = "systemctl"

    @property
    def file(self) -> Path:
        return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "systemd" / "user" / UNIT

    def definition(self, launch: Launch, state_dir: Path) -> bytes:
        command = launch.command
        if re.search(r"""["'\\$\0-\x1f]""", command[0]):
            # systemd takes these in an argument, but not in the program's own path.
            command = ["/usr/bin/env", *command]
        lines = [f"Environment={_quoted(f'{name}={value}')}" for name, value in launch.environment.items()]
        lines.append("ExecStart=" + " ".join(_quoted(word).replace("$", "$$") for word in command))
        shipped = Path(__file__).with_name(UNIT).read_text(encoding="utf-8")
        return re.sub(r"(?m)^ExecStart=.*$", lambda _: "\n".join(lines), shipped).encode()

    def start(self) -> list[str]:
        for step in (["daemon-reload"], ["enable", UNIT], ["restart", UNIT]):
            run(*SYSTEMCTL, *step, advice=f"{self.file} is written. {NEEDS_A_SESSION}")
        notes = ["Its output: journalctl --user -u cc-langfuse"]
        if ask("loginctl", "show-user", str(os.getuid()), "--property=Linger") != "Linger=yes":
            notes.append("It runs only while you are logged in. To start it at boot instead: loginctl enable-linger")
        return notes

    def remove(self) -> None:
        run(*SYSTEMCTL, "disable", "--now", UNIT, advice=NEEDS_A_SESSION)
        self.file.unlink()
        run(*SYSTEMCTL, "daemon-reload", advice=NEEDS_A_SESSION)


def _quoted(word: str) -> str:
    escaped = re.sub(r'["\\]', r"\\\g<0>", word).replace("%", "%%")
    # Control characters, and the bytes of a file name that is not UTF-8.
    return '"' + re.sub("[\0-\x1f\x7f\udc80-\udcff]", lambda found: f"\\x{ord(found[0]) & 0xFF:02x}", escaped) + '"'
