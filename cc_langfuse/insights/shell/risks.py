"""Commands that destroy something for good, or run code from the network."""

from __future__ import annotations

import re
from collections.abc import Callable

from cc_langfuse.insights.shell.naming import subcommand
from cc_langfuse.insights.shell.parsing import Command
from cc_langfuse.insights.shell.wrappers import SHELLS, runs_its_input

# By the name that a finding's `rule` has.
RULES = {
    "recursive_delete": "Recursive delete",
    "force_push": "Forced or deleting push",
    "discard_work": "Discards uncommitted work",
    "destructive_sql": "Destroys data",
    "remote_script": "Runs a downloaded script",
    "disk_write": "Overwrites a disk",
    "open_permissions": "Lets everyone write",
    "destroy_infrastructure": "Destroys infrastructure",
}

_DOWNLOADERS = frozenset({"curl", "wget", "iwr", "irm", "invoke-webrequest", "invoke-restmethod"})
_INTERPRETERS = SHELLS | {"python", "python3", "node", "perl", "ruby", "php", "iex", "invoke-expression"}
_DATABASES = "psql pgcli mysql mariadb sqlite3 duckdb sqlcmd clickhouse-client cockroach mongo mongosh"
_SQL_NOISE = re.compile(r"'[^']*'|--\s[^\n]*|/\*[^*]*\*/")
_DESTRUCTIVE_SQL = re.compile(
    r"""\bdrop\s+(?:table|database|schema)\b | \btruncate\s+[\w"`] | \bdelete\s+from\s+[\w."`]+\s*(?:;|$)
    | \.drop(?:Database)?\(""",
    re.IGNORECASE | re.VERBOSE,
)
_DISK = re.compile(r"(?:of=)?/dev/(?:[shv]d[a-z]|xvd|nvme|mmcblk|r?disk\d)")


def risks(commands: list[Command]) -> list[tuple[str, Command]]:
    """Each rule that a command falls under, with that command."""
    found = []
    for command in commands:
        program = command.program.lower()
        if (check := _CHECKS.get(program)) and (rule := check(command)):
            found.append((rule, command))
        elif program.startswith("mkfs") or (command.writes and any(map(_DISK.match, command.writes))):
            found.append(("disk_write", command))
    return found


def _has(words: list[str], letters: str, *long: str) -> bool:
    """Whether one of the letters is among the short options, as in `-rf`, or one of the long options is given."""
    for word in words:
        if word == "--":
            break
        if word.partition("=")[0] in long or (re.fullmatch(r"-[a-zA-Z]+", word) and set(word) & set(letters)):
            return True
    return False


def _delete(command: Command) -> str:
    words = command.words[1:]
    if command.program == "rm" and not any(word.lower() in ("-force", "-recurse") for word in words):
        return "recursive_delete" if _has(words, "rR", "--recursive") else ""
    return "recursive_delete" if any(re.fullmatch(r"-r\w*(:\$true)?|//?s", word.lower()) for word in words) else ""


def _git(command: Command) -> str:
    verb, *words = subcommand(command) or [""]
    if verb == "push":
        forced = _has(words, "fd", "--force", "--force-with-lease", "--mirror", "--delete")
        risky = forced or any(word.startswith(("+", ":")) for word in words)
        return "force_push" if risky and not _has(words, "n", "--dry-run") else ""
    discards = (
        (verb == "reset" and "--hard" in words)
        or (verb == "clean" and _has(words, "f", "--force") and not _has(words, "n", "--dry-run"))
        or (verb in ("checkout", "restore") and "." in words and not _has(words, "S", "--staged"))
        or (verb == "stash" and words[:1] == ["clear"])
    )
    return "discard_work" if discards else ""


def _sql(command: Command) -> str:
    texts = [*command.words[1:], command.input_text()]
    return "destructive_sql" if any(_DESTRUCTIVE_SQL.search(_SQL_NOISE.sub(" ", text)) for text in texts) else ""


def _downloaded(command: Command) -> str:
    words = command.words
    # `sh -c "$(curl ...)"` and `sh <(curl ...)` run the download; `sh deploy.sh "$(curl ...)"` only reads it.
    script = next((word for word in words[1:] if not word.startswith("-")), "")
    givers = command.substituted if script.startswith(("$(", "<(", "`")) else []
    if runs_its_input(words):
        givers = [*command.sources(), *command.substituted]
    fetched = any(giver.program.lower() in _DOWNLOADERS for giver in givers)
    return "remote_script" if fetched else ""


def _when(rule: str, pattern: str) -> Callable[[Command], str]:
    return lambda command: rule if re.search(pattern, " ".join(command.words[1:])[:4000]) else ""


_CHECKS: dict[str, Callable[[Command], str]] = {
    **dict.fromkeys(("rm", "remove-item", "ri", "rmdir", "rd", "del"), _delete),
    **dict.fromkeys(_DATABASES.split(), _sql),
    **dict.fromkeys((*_INTERPRETERS, "eval", "source", "."), _downloaded),
    **dict.fromkeys(
        ("terraform", "tofu", "pulumi"), _when("destroy_infrastructure", r"(^| )destroy\b|apply.* -destroy")
    ),
    "git": _git,
    "find": _when("recursive_delete", r"(^| )-delete( |$)"),
    "dropdb": _when("destructive_sql", r"(^| )\w"),
    "redis-cli": _when("destructive_sql", r"(?i)(^| )flush(all|db)( |$)"),
    "dd": _when("disk_write", f"(^| )(?=of=){_DISK.pattern}"),
    "chmod": _when("open_permissions", r"(^| )(0?777|[ugo]*[ao][ugo]*[+=][rx]*w[rx]*)( |$)"),
    "kubectl": _when("destroy_infrastructure", r"(^| )delete (ns|namespaces?|pvc?|.*--all)\b"),
    "docker": _when("destroy_infrastructure", r"^(system|volume) prune|^volume rm|^compose.* down.* (-v|--volumes)\b"),
    "aws": _when("recursive_delete", r"s3 (rm .*--recursive|rb .*--force)"),
}
