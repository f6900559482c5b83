"""The launchd agent, for macOS."""

from __future__ import annotations

import os
import plistlib
import time
from pathlib import Path

from cc_langfuse.operate.service.commands import ask, run
from cc_langfuse.operate.service.launch import Launch

LABEL = "local.cc-langfuse"
STOP_WITHIN_S = 15


class Launchd:
    program = "launchctl"

    @property
    def file(self) -> Path:
        return Path.home() / "Library" / "LaunchAgents" / f"{LABEL}.plist"

    @property
    def _domain(self) -> str:
        return f"gui/{os.getuid()}"

    def definition(self, launch: Launch, state_dir: Path) -> bytes:
        return plistlib.dumps(
            {
                "Label": LABEL,
                "ProgramArguments": launch.command,
                "EnvironmentVariables": launch.environment,
                "RunAtLoad": True,
                "KeepAlive": {"SuccessfulExit": False},
                "ExitTimeOut": STOP_WITHIN_S,
                "Umask": 0o077,
                "StandardErrorPath": str(state_dir / "langfuse_watcher.launchd.log"),
            }
        )

    def start(self) -> list[str]:
        self._stop()
        advice = f"{self.file} is written, and starts when you next log in at the desktop."
        run(self.program, "bootstrap", self._domain, str(self.file), advice=advice)
        return ["It starts whenever you log in."]

    def remove(self) -> None:
        self._stop()
        self.file.unlink()

    def _stop(self) -> None:
        # Fails if the agent is not loaded, and returns before a loaded one has gone.
        ask(self.program, "bootout", f"{self._domain}/{LABEL}")
        deadline = time.monotonic() + STOP_WITHIN_S
        while ask(self.program, "print", f"{self._domain}/{LABEL}") is not None and time.monotonic() < deadline:
            time.sleep(0.2)
