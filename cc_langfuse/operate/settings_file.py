"""Changes settings in the settings file, and leaves its other lines as they are."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from dotenv.parser import parse_stream

from cc_langfuse.operate.private_files import replacing
from cc_langfuse.settings import VARIABLES, Variable

VARIABLE_OF = {variable.field: variable for variable in VARIABLES}


def usual_name(variable: Variable) -> str:
    """The name that Langfuse's own documentation uses, where it has one."""
    return next((name for name in variable.names if name.startswith("LANGFUSE_")), variable.names[0])


def update_settings_file(file: Path, changes: Mapping[str, str]) -> None:
    """`changes` holds text by field of `Settings`."""
    # Bytes, so that line ends are kept.
    text = file.read_bytes().decode("utf-8-sig") if file.exists() else ""
    newline = "\r\n" if "\r\n" in text else "\n"
    field_of = {name: field for field in changes for name in VARIABLE_OF[field].names}
    lines, placed = [], set()
    for binding in parse_stream(io.StringIO(text, newline="")):
        written = binding.original.string
        if binding.key is None or binding.key not in field_of:
            lines.append(written if written.endswith("\n") else written + newline)
            continue
        placed.add(field_of[binding.key])
        lead = written[: written.index(binding.key)].rstrip("'")
        lines.append(f"{lead}{binding.key}={_quoted(changes[field_of[binding.key]])}{newline}")
    for field, value in changes.items():
        if field not in placed:
            lines.append(f"{usual_name(VARIABLE_OF[field])}={_quoted(value)}{newline}")
    with replacing(file) as output:
        output.write("".join(lines).encode())


@contextmanager
def empty_until_written(file: Path | str | None) -> Iterator[None]:
    """Lets a settings file be named that does not exist yet."""
    path = Path(file).expanduser() if file else None
    if path is None or path.exists():
        yield
        return
    update_settings_file(path, {})
    try:
        yield
    finally:
        if not path.stat().st_size:
            path.unlink()


def _quoted(value: str) -> str:
    if re.fullmatch(r"[\w.:/,+@=-]*", value):
        return value
    # The reader expands ${NAME} even in quotes; ${:-$} is its only way to spell a plain dollar sign.
    return "'" + re.sub(r"[\\']", r"\\\g<0>", value).replace("${", "${:-$}{") + "'"
