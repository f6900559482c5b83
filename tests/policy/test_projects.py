"""A project is a repository: its checkout, subfolders and worktrees."""

import shutil

import pytest

from tests.support.repositories import git, repository, worktree


def projects_of(rig, *folders):
    """The project of a session that began in each folder, in that order."""
    sessions = []
    for folder in folders:
        sessions.append(rig.transcript(cwd=str(folder)))
        sessions[-1].turn()
        rig.run("sessions")
    found = {session["id"]: session["project"] for session in rig.json("sessions")}
    return [found[session.id] for session in sessions]


def test_subfolders_worktrees_and_submodules_are_one_project(rig):
    shop = repository(rig.home / "shop")
    (shop / "api" / "v1").mkdir(parents=True)
    apart = worktree(shop, rig.home / "trees" / "1")
    git(shop, "submodule", "add", repository(rig.home / "library"), "vendor")
    (rig.home / "link").symlink_to(shop / "api")

    assert set(projects_of(rig, shop / "api" / "v1", apart, shop / "vendor", rig.home / "link", shop)) == {"shop"}


def test_a_worktree_that_is_gone_is_known_from_git_or_from_an_earlier_store(rig):
    shop = repository(rig.home / "shop")
    gone = worktree(shop, rig.home / "trees" / "1")
    shutil.rmtree(gone)
    assert projects_of(rig, gone, shop) == ["shop", "shop"]

    shutil.rmtree(shop)
    shutil.rmtree(rig.state)

    assert {session["project"] for session in rig.json("sessions")} == {"shop"}


@pytest.mark.parametrize(
    "folder",
    [
        "/work/shop/.worktrees/1",
        "/work/shop/.claude/worktrees/1/api",
        "/work/shop.worktrees/1",
        "/work/worktrees/shop/1",
        "/home/dev/.worktrees/shop/1",
        r"C:\work\shop\.claude\worktrees\1",
    ],
)
def test_where_the_folder_is_gone_its_path_tells(rig, folder):
    assert projects_of(rig, folder) == ["shop"]


def test_a_later_session_shows_where_an_earlier_one_belongs(rig):
    assert projects_of(rig, "/work/shop/api", "/work/shop") == ["shop", "shop"]


def test_outside_a_repository_the_folder_is_the_project(rig):
    for folder in ("/work", "/work/notes"):
        rig.transcript(cwd=folder, branch="").turn()
    assert {session["project"] for session in rig.json("sessions")} == {"work", "notes"}


def test_two_repositories_with_one_name_stay_two_and_two_clones_are_one(rig):
    first = repository(rig.home / "a" / "api", "git@example.invalid:a/api.git")
    second = repository(rig.home / "b" / "api", "git@example.invalid:b/api.git")
    clone = repository(rig.home / "api-again", "https://dev:made-up-password@example.invalid/a/api")

    assert projects_of(rig, first, second, clone) == ["api", "b/api", "api"]
    assert not any(b"made-up-password" in path.read_bytes() for path in rig.state.iterdir())


def test_a_home_folder_under_git_is_not_everyones_project(rig):
    repository(rig.home)
    (rig.home / "notes").mkdir()
    assert projects_of(rig, rig.home / "notes") == ["notes"]
