"""Under any order of rows, folders, settings, deletions, restarts and commands, what was kept back stays back.

Each seed plays a random story through the real command. All text that a session writes once it has touched a
kept-back project is marked, and no request to Langfuse, a collector or the webhook may hold the mark.
CC_LANGFUSE_TEST_SEEDS=200 plays more stories.
"""

import os
import random
import shutil

import pytest

from tests.support.langfuse_double import Fault
from tests.support.repositories import opt_in, opt_out, repository, worktree
from tests.support.rig import wait_until
from tests.support.sessions import Transcript, fork

SEEDS, STEPS = int(os.environ.get("CC_LANGFUSE_TEST_SEEDS", "6")), 60
MARK = "kept-back-text"
SEPARATORS = [",", ", ", "，", "、", ";"]


class Project:
    def __init__(self, root):
        self.root = repository(root, f"git@example.invalid:team/{root.name}.git")
        inside = worktree(root, root / ".claude" / "worktrees" / "fix")
        apart = worktree(root, root.parents[1] / "trees" / root.name[::-1])
        self.folders = [root, root / "api", inside, apart, apart / "src"]
        for folder in self.folders:
            folder.mkdir(exist_ok=True)
        self.is_excluded = self.has_opted_out = False
        # Whether the product has had a chance to learn of the repository and its opt-out.
        self.was_seen = False


class Story:
    def __init__(self, rig, pick):
        self.rig, self.pick, self.langfuse = rig, pick, rig.langfuse
        self.projects = [Project(rig.home / "work" / name) for name in ("client-a", "diary", "shop", "blog", "site")]
        self.projects[0].is_excluded = True
        self.watcher = None
        # By session: its transcripts, and the projects that they named.
        self.threads, self.touched, self.marked = {}, {}, set()
        # Once an opt-out is lifted, asking for history is consent.
        self.may_ask_for_history = True
        self.settings_are_recorded, self.all_rows_are_on_disk = False, True
        self.opt_out(self.projects[1])

    def play(self):
        rows = [self.begin] * 4 + [self.go_on] * 4 + [self.change_folder, self.agent, self.second_file, self.fork]
        changes = [self.exclude, self.opt_out, self.lift, self.delete_settings, self.delete_folder, self.delete_state]
        commands = [self.once, self.once, self.watch, self.watch, self.kill, self.report, self.repair, self.saved_run]
        others = [self.outage, self.forget, self.delete_transcript]
        self.begin()
        for _ in range(STEPS):
            step = self.pick.choice(rows + changes + commands + others)
            print(step.__name__)
            step()

    def patterns(self):
        names = [project.root.name for project in self.projects if project.is_excluded]
        forms = [self.pick.choice([name, f"{name[:-1]}*", f"~/work/{name}", name.upper()]) for name in names]
        return {"CC_LANGFUSE_EXCLUDE_PROJECTS": self.pick.choice(SEPARATORS).join(["other", *forms])}

    def some_folder(self, session_id, project=None):
        project = project or self.pick.choice(self.projects)
        self.touched.setdefault(session_id, set()).add(project)
        return str(self.pick.choice(project.folders))

    def write(self, thread):
        """Enough for spans, a score and an alert."""
        if any(project.is_excluded or project.has_opted_out for project in self.touched[thread.id]):
            self.marked.add(thread.id)
        words = MARK if thread.id in self.marked else "public-text"
        thread.prompt(f"Fix {words}.")
        for _ in range(3):
            thread.bash(f"git push --force {words}", f"{words} was rejected", error=True)
        if self.pick.random() < 0.7:
            thread.answer(f"{words} is fixed.")
            thread.end_turn()

    def some_thread(self):
        return self.pick.choice(self.pick.choice(list(self.threads.values())))

    def begin(self, project=None, id=None):
        id = id or self.rig.transcript().id
        thread = self.rig.transcript(id=id, cwd=self.some_folder(id, project))
        self.threads.setdefault(id, []).append(thread)
        self.write(thread)

    def go_on(self):
        self.write(self.some_thread())

    def change_folder(self):
        thread = self.some_thread()
        thread.common["cwd"] = self.some_folder(thread.id)
        self.write(thread)

    def agent(self):
        thread = self.some_thread()
        agent = thread.agent(thread.start_tool("Agent", {"prompt": "Look."}))
        agent.common["cwd"] = self.some_folder(thread.id)
        self.write(agent)

    def second_file(self):
        self.begin(id=self.some_thread().id)

    def fork(self):
        original = self.some_thread()
        if original.path.exists():
            fork(
                self.rig, original, self.pick.choice(["request session", "old session id", "new uuids"]), own_turn=False
            )

    def saved_run(self):
        """The same path holds one run after another."""
        if self.may_ask_for_history:
            run = Transcript(self.rig.projects)
            run.path, run.common["cwd"] = self.rig.home / "run.jsonl", self.some_folder(run.id)
            run.path.unlink(missing_ok=True)
            self.write(run)
            self.run_once("--transcript", run.path, "--no-watch")

    def exclude(self):
        self.kill()
        self.pick.choice(self.projects[:4]).is_excluded, self.settings_are_recorded = True, False

    def opt_out(self, project=None):
        project = project or self.pick.choice(self.projects[:4])
        opt_out(project.root)
        project.has_opted_out, project.was_seen = True, False

    def seen_project(self):
        """Nothing could tell of a folder or an opt-out that came and went unseen."""
        project = self.pick.choice(self.projects[:4])
        if not project.was_seen:
            self.kill()
            self.begin(project)
            self.pick.choice([self.report, self.once])()
            project.was_seen = True
        return project

    def lift(self):
        project = self.seen_project()
        opt_in(project.root)
        project.has_opted_out = self.may_ask_for_history = False

    def delete_settings(self):
        (self.seen_project().root / ".claude" / "settings.local.json").unlink(missing_ok=True)

    def delete_folder(self):
        shutil.rmtree(self.pick.choice(self.seen_project().folders[1:]), ignore_errors=True)

    def delete_transcript(self):
        self.kill()
        self.report()
        self.some_thread().path.unlink(missing_ok=True)
        self.all_rows_are_on_disk = False

    def delete_state(self):
        # A session is known by the folders in its rows, so those must still be there for a new store to read.
        if self.all_rows_are_on_disk:
            shutil.rmtree(self.rig.state, ignore_errors=True)
            self.settings_are_recorded = False

    def outage(self):
        self.langfuse.script(*[Fault(self.pick.choice([0, 401, 500, 503]))] * self.pick.randint(1, 2))

    def run_once(self, *arguments, **env):
        self.kill()
        self.rig.run("--once", "--timeout", "1", *arguments, check=False, **self.patterns(), **env)
        self.settings_are_recorded = True

    def once(self):
        history = ["--since", "all"] * (self.may_ask_for_history and self.pick.random() < 0.5)
        collector = {"CC_LANGFUSE_OTLP_ENDPOINT": self.langfuse.url} if self.pick.random() < 0.2 else {}
        self.run_once("--finalize", *history, **collector)

    def watch(self):
        if not self.watcher:
            self.watcher, self.settings_are_recorded = self.rig.watch("--no-web", **self.patterns()), True

    def kill(self):
        if self.watcher:
            self.pick.choice([self.watcher.kill, self.watcher.terminate])()
            self.watcher.wait()
            self.watcher = None

    def report(self):
        self.rig.run(self.pick.choice(["sessions", "usage", "findings"]), check=False)

    def repair(self):
        """From a shell that lacks the watcher's patterns, if the store has them on record."""
        self.langfuse.spans.clear()
        self.rig.run("verify", "--repair", check=False, **({} if self.settings_are_recorded else self.patterns()))

    def forget(self):
        self.rig.run("forget", self.some_thread().id, check=False)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_no_marked_text_leaves(rig, webhook, seed):
    rig.env["CC_LANGFUSE_TIMEOUT_S"] = "1"
    story = Story(rig, random.Random(seed))
    story.play()

    def sent():
        return b" ".join(request.body for request in rig.langfuse.requests).decode() + str(webhook.messages)

    # A last watcher must show that it would send and quote what it may.
    story.kill()
    story.watch()
    for project in story.projects:
        story.begin(project)
    last = rig.transcript(cwd="/work/public")
    last.prompt("The very last.")
    for _ in range(3):
        last.bash("make the-last-loop", "failed", error=True)
    wait_until(lambda: "The very last." in sent() and "the-last-loop" in str(webhook.messages), "the public text")
    story.kill()
    story.run_once("--finalize")

    assert story.marked
    assert MARK not in sent()
