"""Which folders the sandbox gets when nothing names them, and which it may not have."""
import shutil

import pytest

from support.observe import assert_says, doctor, on_engine
from support.repositories import make_repository
from support.traits import traits

pytestmark = pytest.mark.once


def install(world):
    """From now on, the binary is not in a checkout, and no setting names the workspace."""
    world.binary = shutil.copy(world.binary, world.root / "bin/sandbox")
    del world.env["SANDBOX_WORKSPACE"]


def workspace(world, **options):
    return doctor(world, **options)["layout"]["workspace"]


def test_from_a_checkout_the_workspace_is_its_parent(bare_world):
    checkout = bare_world.use_checkout()
    del bare_world.env["SANDBOX_WORKSPACE"]
    (bare_world.root / "bin/linked").symlink_to(bare_world.binary)
    bare_world.binary = bare_world.root / "bin/linked"
    layout = doctor(bare_world, cwd=bare_world.home)["layout"]
    assert (layout["workspace"], layout["checkout"]) == (str(bare_world.workspace), str(checkout))


def test_installed_it_is_the_known_workspace_above_else_the_current_folder(bare_world):
    world = bare_world
    install(world)
    below = world.write("repo/src/file", "").parent
    assert workspace(world, cwd=below) == str(below)
    world.run("account", "use", world.login)
    assert workspace(world, cwd=below) == str(world.workspace)


def test_a_default_that_holds_the_home_folder_gives_way_to_oss(world):
    install(world)
    for folder in (world.home, world.root, "/"):
        assert workspace(world, cwd=folder) == str(world.home / "oss")
    assert not (world.home / "oss").exists()
    assert_says(world.up(cwd=world.home), f"the workspace is {world.home}/oss")
    world.sh("touch made", cwd=world.home)
    assert (world.home / "oss/made").exists()


def test_naming_a_folder_that_holds_the_home_folder_is_refused(bare_world):
    world = bare_world
    (world.root / "link").symlink_to(world.home)
    for name in ("SANDBOX_WORKSPACE", "SANDBOX_PROJECTS_DIR", "SANDBOX_HOME_DIR",
                 "SANDBOX_INBOX_DIR"):
        for folder in ("~", world.root, world.root / "link", f"{world.workspace}/../home/"):
            assert_says(world.up(env={name: folder}, status=77), "refusing", "your home folder")
    assert_says(world.up(env={"SANDBOX_HOME_DIR": "."}, status=77), "holds the workspace")
    assert not on_engine(world)


def test_a_named_folder_that_is_missing_is_not_made(bare_world):
    for name in ("SANDBOX_WORKSPACE", "SANDBOX_PROJECTS_DIR"):
        typo = bare_world.root / "typo"
        assert_says(bare_world.up(env={name: typo}, status=2), typo, "Create")
        assert not typo.exists()


def test_the_home_and_the_inbox_cannot_be_one_folder(bare_world):
    result = bare_world.up(env={"SANDBOX_HOME_DIR": "both", "SANDBOX_INBOX_DIR": "both/inbox/.."},
                           status=2)
    assert_says(result, "overlap", "config set SANDBOX_INBOX_DIR")


def test_a_sibling_projects_folder_is_mounted_and_announced(world):
    projects = world.write(world.root / "projects/app/file", "work").parents[1]
    assert_says(world.up(), projects, "not committed to")
    assert world.sh("cat /workspace/projects/app/file") == "work"
    assert "projects" not in world.up("--recreate", env={"SANDBOX_PROJECTS_DIR": ""}).stderr
    world.sh("test ! -e /workspace/projects/app", env={"SANDBOX_PROJECTS_DIR": ""})


def test_a_workspace_may_have_any_name(world):
    odd = world.root / "a b,c:d 'é' $x\\"
    if traits()["podman"]:
        odd.mkdir()
        assert_says(world.up(env={"SANDBOX_WORKSPACE": odd}, status=77), "Podman", "no colon")
        odd = odd.with_name(odd.name.replace(":", ""))
    odd.mkdir()
    world.env["SANDBOX_WORKSPACE"] = odd
    world.sh("touch made ~/made")
    assert (odd / "made").exists() and (odd / ".sandbox-home/made").exists()
    assert "warning" not in world.up().stderr
    world.run("nuke", "--all", "--yes")
    assert [path.name for path in odd.iterdir()] == ["made"]


def test_a_folders_name_cannot_change_its_mount(world):
    make_repository(world, "a,rw=true")
    make_repository(world, 'b"c')
    world.sh("for hooks in */.git/hooks; do findmnt -no options -M $hooks; done >mounts",
             env={"SANDBOX_STRICT": "1"})
    options = (world.workspace / "mounts").read_text().splitlines()
    assert [line.split(",")[0] for line in options] == ["ro", "ro"]
