"""Where settings come from, and what a bad one says."""

import os
import re
from pathlib import Path

import pytest

from cc_langfuse.cli.app import COMMANDS, app
from cc_langfuse.settings import VARIABLES, Settings, load_settings
from tests.support.sessions import Transcript

ROOT = Path(__file__).parents[2]


def write_settings(home, data):
    file = home / ".config" / "cc-langfuse" / "env"
    file.parent.mkdir(parents=True)
    file.write_bytes(data)
    return file


def test_a_flag_beats_the_environment_which_beats_the_file(scratch_home):
    write_settings(scratch_home, b"CC_LANGFUSE_TASK_ID=file\nCC_LANGFUSE_PORT=1\nCC_LANGFUSE_WATCH_IDLE_S=1\n")
    environ = {"CC_LANGFUSE_TASK_ID": "env", "CC_LANGFUSE_PORT": "2", "_DEFAULT_CC_LANGFUSE_WATCH_IDLE_S": "0"}

    settings = load_settings({"CC_LANGFUSE_TASK_ID": "flag"}, environ=environ)

    assert (settings.task_id, settings.port, settings.idle_s, settings.max_chars) == ("flag", 2, 1, 20_000)


def test_our_own_prefix_wins_over_the_names_that_the_sdk_shares():
    names = ["CC_LANGFUSE_BASE_URL", "LANGFUSE_BASE_URL", "LANGFUSE_HOST"]
    for first in range(3):
        environ = {name: f"http://127.0.0.1:{port + 1}" for port, name in enumerate(names) if port >= first}
        assert load_settings(environ=environ).base_url == f"http://127.0.0.1:{first + 1}"


def test_a_settings_file_as_people_save_it(scratch_home):
    lines = ["\ufeffexport TRACE_TO_LANGFUSE=True", "", "# note", 'LANGFUSE_BASE_URL = "http://127.0.0.1:1/"  # ours']
    write_settings(scratch_home, "\r\n".join([*lines, "WATCH_DIRS='~/我的 项目'", "CC_LANGFUSE_DEBUG=1"]).encode())

    settings = load_settings(environ={})

    assert (settings.trace, settings.debug, settings.base_url) == (True, True, "http://127.0.0.1:1")
    assert settings.watch_dirs == (scratch_home / "我的 项目",)


def test_a_dot_env_in_the_working_directory_is_never_read(rig):
    (rig.home / ".env").write_text("TRACE_TO_LANGFUSE=true\n")

    assert "Nothing is sent" in rig.drain().stderr


def test_a_trace_seed_that_comes_too_late_says_so(rig):
    session = rig.transcript()
    session.turn()
    named = ("--transcript", session.path, "--no-watch")

    assert "had no effect" not in rig.drain(*named, CC_LANGFUSE_TRACE_SEED="first").stderr
    assert "had no effect" in rig.drain(*named, CC_LANGFUSE_TRACE_SEED="second").stderr


def test_all_configured_folders_are_read_and_named(rig):
    folders = [rig.home / "one" / "projects", rig.home / "two"]
    for folder in folders:
        Transcript(folder).turn()

    assert f"Found 1 session in {folders[0]}:" in rig.drain(CLAUDE_CONFIG_DIR="~/one").stdout
    both = rig.drain(WATCH_DIRS=os.pathsep.join(map(str, folders))).stdout
    assert f"Found 2 sessions in {folders[0]}, {folders[1]}: 1 new turn" in both


@pytest.mark.parametrize(
    ("arguments", "env", "said"),
    [
        (["--once"], {"TRACE_TO_LANGFUSE": "true"}, "LANGFUSE_PUBLIC_KEY"),
        ([], {"TRACE_TO_LANGFUSE": "true"}, "LANGFUSE_PUBLIC_KEY"),
        (
            [],
            {"CC_LANGFUSE_REDACT": "flase"},
            "CC_LANGFUSE_REDACT (from the environment) is 'flase'. Set it to true or",
        ),
        ([], {"LANGFUSE_BASE_URL": "127.0.0.1:3000"}, "http:// or https://"),
        ([], {"LANGFUSE_SECRET_KEY": "two words"}, "LANGFUSE_SECRET_KEY (from the environment) is not valid"),
        (["--once"], {"CC_LANGFUSE_REDACT_PATTERNS": "(unclosed"}, "CC_LANGFUSE_REDACT_PATTERNS"),
        (["--once"], {"CC_LANGFUSE_PRICES": "missing.toml"}, "missing.toml"),
        (["--once"], {"CC_LANGFUSE_TRACE_SEED": "run-1"}, "exactly one --transcript"),
        ([], {"LANGFUSE_BASE_URL": "http://127.0.0.1:9/pass@127.0.0.1"}, "is not valid"),
        ([], {"LANGFUSE_BASE_URL": "http://127.0.0.1:9/?project=1"}, "without ?"),
        ([], {"CC_LANGFUSE_OTLP_HEADERS": "Authorization: Basic eA=="}, "not name: value"),
        (["--poll-interval", "nan"], {}, "CC_LANGFUSE_WATCH_POLL_S (from its flag)"),
        (["--env-file", "missing.env"], {}, "missing.env"),
        (["--once", "--transcript", "missing.jsonl"], {}, "missing.jsonl does not exist"),
        (["--once", "--watch-dir", "missing"], {}, "missing does not exist"),
        (["--transcript", "."], {}, "is a folder"),
        (["--no-watch"], {}, "Name a --transcript"),
        (["--finalize"], {}, "Add --once"),
    ],
)
def test_a_bad_setting_ends_the_run_and_names_cause_and_fix(rig, arguments, env, said):
    refused = rig.run(*arguments, check=False, **env)

    assert refused.returncode == 1
    assert said in refused.stderr


@pytest.mark.parametrize(
    ("data", "said"),
    [(b"A=1\n\nCC_LANGFUSE_METADATA_ONLY true\n", "Line 3 of"), ("A=1".encode("utf-16"), "Save it as UTF-8")],
)
def test_a_settings_file_that_cannot_be_followed_is_refused(rig, data, said):
    write_settings(rig.home, data)

    assert said in rig.drain(check=False).stderr


def test_the_reference_has_every_variable_and_watcher_flag_and_no_others():
    reference = (ROOT / "docs" / "settings.md").read_text()
    variables = {name for variable in VARIABLES for name in variable.names}
    flags = {flag for option in app.params for flag in option.opts}

    assert set(re.findall(r"`([A-Z]+(?:_[A-Z]+)+)`", reference)) == variables
    assert not [flag for flag in flags if f"`{flag}" not in reference]
    assert {variable.field for variable in VARIABLES} == set(Settings.__struct_fields__) - {"settings_file", "origins"}


def test_the_docs_name_every_command_and_only_real_variables():
    pages = [*ROOT.glob("README*.md"), *(ROOT / "docs").glob("*.md"), ROOT / ".env.example"]
    manual = "\n".join(page.read_text() for page in pages)
    variables = {name for variable in VARIABLES for name in variable.names}

    assert not [name for name in COMMANDS if f"cc-langfuse {name}" not in manual]
    assert set(re.findall(r"CC_LANGFUSE_(?!TEST_)[A-Z_]*[A-Z]\b", manual)) <= variables
