"""Makes projects on disk: real git repositories, and their Claude Code settings."""

import json
import os
import subprocess


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "protocol.file.allow=always"]
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_SYSTEM": os.devnull}
    subprocess.run(["git", *identity, "-C", folder, *arguments], env=environment, check=True, capture_output=True)


def repository(folder, remote=None):
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init")
    git(folder, "commit", "--allow-empty", "--message", "Begin")
    if remote:
        git(folder, "remote", "add", "origin", remote)
    return folder


def worktree(repository, folder):
    git(repository, "worktree", "add", "--force", "--detach", folder)
    return folder


def set_tracing(folder, value):
    (folder / ".claude").mkdir(parents=True, exist_ok=True)
    (folder / ".claude" / "settings.local.json").write_text(json.dumps({"env": {"TRACE_TO_LANGFUSE": value}}))


def opt_out(folder):
    set_tracing(folder, "false")


def opt_in(folder):
    set_tracing(folder, "true")
