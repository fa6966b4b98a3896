"""What the container cannot write, rename or read in the host's trees, even with sudo."""
import os
import shutil

import pytest

from support.observe import assert_says, inspect, succeeding, walls_not_holding
from support.repositories import git, make_repository, save_as_an_editor_does
from support.wait import wait_until

pytestmark = pytest.mark.once
on_either_disk = pytest.mark.usefixtures("either_disk")


@on_either_disk
def test_the_launcher_and_its_worktrees_are_read_only(world):
    checkout = world.use_checkout()
    make_repository(world, checkout, {".gitignore": "build\n"})
    git(world, checkout, "worktree", "add", "-q", "../trees/next")
    del world.env["SANDBOX_WORKSPACE"]
    assert succeeding(
        world, "touch elsewhere", "touch sandbox/new", "echo >>sandbox/mounts.env",
        "rm sandbox/build/sandbox", "touch sandbox/.git/new", "mv sandbox moved",
        "touch trees/next/new", "mv trees/next trees/moved", "mv trees moved",
        "umount sandbox", "mount -o remount,rw sandbox") == ["touch elsewhere"]


@on_either_disk
def test_an_installed_program_in_the_workspace_is_read_only(world):
    (world.workspace / "tools").mkdir()
    world.binary = shutil.copy(world.binary, world.workspace / "tools/sandbox")
    assert succeeding(world, "touch tools/other", "rm tools/sandbox", "mv tools moved") == [
        "touch tools/other"]


def host_files(*folders):
    return {path: path.read_text() for folder in folders for path in folder.rglob("*")
            if path.is_file()}


@on_either_disk
def test_what_is_written_to_a_hooks_folder_does_not_reach_the_host(world):
    library = make_repository(world, world.root / "library")
    app = make_repository(world, "app", untracked={".git/hooks/pre-push": "mine\n"})
    git(world, app, "submodule", "add", "-q", library, "lib")
    shutil.rmtree(make_repository(world, "org/nested") / ".git/hooks")
    husky = make_repository(world, "husky", {".husky/pre-commit": "true\n"}, {".husky/_/h": ""})
    git(world, husky, "config", "core.hooksPath", ".husky/_")
    make_repository(world, "not-installed", {".husky/pre-commit": "true\n"})
    tracked = make_repository(world, "tracked", {".githooks/pre-push": "true\n"})
    git(world, tracked, "config", "core.hooksPath", ".githooks")
    extra = make_repository(world, world.root / "extra/tool")
    world.env["SANDBOX_MOUNT_EXTRA"] = f"bind {extra.parent} /extra"
    folders = ["app/.git/hooks", "app/.git/modules/lib/hooks", "org/nested/.git/hooks",
               "husky/.husky/_", "not-installed/.husky/_", "../extra/tool/.git/hooks"]
    if world.ignores_case:
        folders.append("APP/.GIT/Hooks")
    world.up()
    before = host_files(*(world.workspace / folder for folder in folders))
    world.sh("rm app/.git/hooks/pre-push; echo >>tracked/.githooks/pre-push;" + "".join(
        f"echo x | sudo tee {folder.replace('../', '/')}/h;" for folder in folders))
    assert host_files(*(world.workspace / folder for folder in folders)) == before
    assert (tracked / ".githooks/pre-push").read_text() == "true\n\n"
    assert walls_not_holding(world) == set()


def test_strict_mode_keeps_hooks_git_folders_and_settings_read_only(world):
    files = [".envrc", "packages/web/.envrc", ".vscode/tasks.json", ".claude/settings.local.json"]
    app = make_repository(world, "app", {".mcp.json": "{}\n"}, dict.fromkeys(files, "kept\n"))
    husky = make_repository(world, "org/husky", {".husky/a": ""}, {".husky/_/h": ""})
    git(world, husky, "config", "core.hooksPath", ".husky/_")
    git(world, app, "worktree", "add", "-q", "../linked")
    world.env["SANDBOX_STRICT"] = "1"
    assert succeeding(
        world, "touch app/.git/hooks/pre-commit", "mv app/.git/hooks app/.git/old",
        "mv app/.git app/old", "mv app old", "mv org old", "touch org/husky/.husky/_/pre-commit",
        "mv org/husky/.husky org/husky/old", "echo gitdir: /tmp >linked/.git",
        "mv linked/.git linked/old", *(f"echo >>app/{name}" for name in files), "rm app/.envrc",
        "mv app/.vscode app/old", "echo >>app/.mcp.json", sudo=False) == ["echo >>app/.mcp.json"]


@pytest.mark.root
def test_strict_mode_refuses_a_disk_that_ignores_case(world):
    world.ignore_case()
    make_repository(world, "app")
    refused = world.run("exec", "touch", "ran", env={"SANDBOX_STRICT": "1"}, status=77)
    assert_says(refused, "git-config", "ignores case")
    assert not (world.workspace / "ran").exists()


def test_a_hooks_path_is_read_as_git_reads_it(world):
    """libgit2 opens none of the first three."""
    def configured(name, *settings):
        folder = make_repository(world, name, {"src/a": "", "docs/b": ""}, {"hooks/h": ""})
        for setting in settings:
            git(world, folder, *setting.split())
        return folder

    for name, extension in (("reftable", "refStorage = reftable"), ("new", "relativeWorktrees")):
        folder = configured(name, "config core.hooksPath hooks",
                            "config core.repositoryFormatVersion 1")
        with open(folder / ".git/config", "a") as config:
            config.write(f"[extensions]\n{extension}\n")
    configured("sparse", "sparse-checkout set --sparse-index src",
               "config --worktree core.hooksPath hooks")
    configured("split", "config core.hooksPath src", "update-index --split-index")
    configured("v4", "config core.hooksPath src", "update-index --index-version 4")
    world.write(configured("included", "config includeIf.onbranch:main.path ../more") / "more",
                "[core]\nhooksPath = hooks\n")
    configured("plain")
    world.write("shared/h", "")
    world.env["GIT_CONFIG_GLOBAL"] = world.write(world.root / "dotfiles/git",
                                                 "[include]\npath = inner/more\n")
    world.write(world.root / "dotfiles/inner/more", f"[core]\nhooksPath={world.workspace}/shared")
    world.sh("for folder in */hooks */src shared; do echo x >$folder/new; done")
    reached = {str(path.parent.relative_to(world.workspace))
               for path in world.workspace.rglob("new") if path.is_file()}
    assert {name for name in reached if not name.endswith("/src")} == {
        "plain/hooks", "split/hooks", "v4/hooks"}
    assert {"split/src", "v4/src"} < reached  # tracked, so git has to write them
    assert walls_not_holding(world) == set()

    (world.workspace / "v4/.git/index").write_text("damaged")
    assert f"partial no mount can protect {world.workspace}/v4/src" in " ".join(
        world.run("verify").stdout.split())


@pytest.mark.root
def test_without_libgit2_up_stops_and_doctor_says_why(world):
    git(world, make_repository(world, "app"), "config", "core.hooksPath", "hooks")
    library = os.path.realpath(
        world.host("pkg-config", "--variable=libdir", "libgit2").stdout.strip() + "/libgit2.so")
    without = ("unshare", "--mount", "sh", "-c", 'mount --bind /dev/null "$0" && exec "$@"',
               library, world.binary)
    assert_says(world.host(*without, "up", "--no-attach", status=1), "cannot load libgit2")
    assert not inspect(world)
    assert "cannot load libgit2" in world.host(*without, "doctor", status=1).stdout


def test_hostile_repository_configuration_neither_hangs_nor_widens_a_wall(world):
    git(world, make_repository(world, "wide"), "config", "core.hooksPath", "/")
    git(world, make_repository(world, "home"), "config", "core.hooksPath", "../.sandbox-home")
    stuck = make_repository(world, "stuck")
    os.mkfifo(stuck / "fifo")
    with open(stuck / ".git/config", "a") as config:
        config.write("[include]\npath = ../fifo\n")
    world.sh("touch new ~/new wide/new")
    assert walls_not_holding(world) == {"git-hooks"}


def test_worktrees_that_reach_outside(world):
    app = make_repository(world, "app")
    world.up()
    git(world, app, "worktree", "add", "-q", world.root / "outside")
    git(world, make_repository(world, world.root / "main"), "worktree", "add", "-q",
        world.workspace / "stranded")
    assert f"git will not work inside in {world.workspace}/stranded" in world.up().stderr
    world.sh("cd app; git gc -q --prune=now; git worktree prune")
    assert git(world, world.root / "outside", "branch", "--show-current") == "outside"


@on_either_disk
def test_work_projects_can_be_tested_and_not_committed_to(world):
    work = make_repository(world, world.root / "projects/team/service",
                           {"Makefile": "test:\n\ttouch result\n"})
    head = git(world, work, "rev-parse", "HEAD")
    assert f"mounting the work projects in {world.root}/projects" in world.up().stderr
    world.sh("cd /workspace/projects/team/service; make -s test; git status --short; git log -1")
    assert succeeding(world, *(f"cd /workspace/projects/team/service && {attempt}" for attempt in (
        "git commit -q --allow-empty -m No", "git branch new", "mv .git old"))) == []
    assert (work / "result").exists() and git(world, work, "rev-parse", "HEAD") == head


def test_envrc_files_read_as_empty(world):
    projects = world.root / "projects"
    world.write("tokens/personal", "export SECRET=1\n")
    (world.workspace / ".envrc").symlink_to("tokens/personal")
    world.write(projects / ".envrc", "export SECRET=2\n")
    make_repository(world, projects / "a",
                    untracked={".envrc": "SECRET=3", "api/.envrc": "SECRET=4"})
    make_repository(world, projects / "b", {".envrc": "use nix\n"})
    world.write(make_repository(world, projects / "c", {".envrc": ""}) / ".envrc", "SECRET=5\n")
    assert world.sh("sudo grep -rl SECRET /workspace/ || true") == ""
    assert world.sh("cat /workspace/projects/b/.envrc") == "use nix"
    assert succeeding(world, "echo >.envrc", "rm ../projects/.envrc",
                      "mv ../projects/a ../projects/old") == []
    assert (projects / ".envrc").read_text() == "export SECRET=2\n"


def test_hide_masks_what_the_user_names(world):
    secret = [".envrc", "app/.env", "app/a/b/c/d/e/.env", "app/keys/id.pem", "app/config/prod.yml",
              "my vault/inner/file", "../projects/work/.env", "app/top.key", "app/x/y/deep.key"]
    make_repository(world, "app", untracked={"config/dev.yml": "", ".env.example": ""})
    for name in secret:
        world.write(name, "SECRET\n")
    for name in ("app/config/dev.yml", "app/.env.example"):
        world.write(name, "PUBLIC\n")
    world.write(world.settings_file,
                'SANDBOX_HIDE=.env, *.pem config/prod.yml "my vault/" app/**/*.key\n')
    assert world.sh("sudo grep -rl SECRET /workspace/ || true") == ""
    assert len(world.sh("grep -rl PUBLIC app").split()) == 2
    assert succeeding(world, "touch 'my vault/new'", "mv app/keys/id.pem app/old") == []
    world.up("--recreate", env={"SANDBOX_HIDE": ""})
    assert world.sh("cat .envrc app/.env", env={"SANDBOX_HIDE": ""}) == "SECRET\nSECRET"


@on_either_disk
def test_missing_things_leave_no_stubs(world):
    app = make_repository(world, "app")
    world.up(env={"SANDBOX_HIDE": ".env"})
    assert sorted(os.listdir(world.workspace)) == [".sandbox-home", "app", "learnings-inbox"]
    assert sorted(os.listdir(app)) == [".git", "README"]


@pytest.mark.not_on("no cgroups", "nothing can be paused")
def test_a_file_that_was_replaced_during_a_pause_is_covered_again(world):
    envrc = world.write(".envrc", "SECRET=1\n")
    world.up()
    world.engine.call("POST", f"/containers/{world.container}/pause")
    save_as_an_editor_does(envrc, "SECRET=2\n")
    assert_says(world.up(), "restarting the idle")
    assert world.sh("cat .envrc") == ""


def test_a_replaced_file_is_covered_again_or_the_sandbox_is_refused(world):
    envrc = world.write(".envrc", "SECRET=1\n")
    world.sh("sudo touch /installed")
    save_as_an_editor_does(envrc, "SECRET=2\n")
    result = world.run("exec", "cat", ".envrc", "/installed")
    assert result.stdout == "" and "restarting the idle" in result.stderr

    busy = world.spawn("exec", "sh", "-c", "touch busy; sleep 600")
    wait_until((world.workspace / "busy").exists, "the command")
    save_as_an_editor_does(envrc, "SECRET=3\n")
    refused = world.run("exec", "cat", ".envrc", status=77)
    assert "refusing" in refused.stderr and "--recreate" in refused.stderr and not refused.stdout
    assert busy.poll() is None
    world.up("--recreate")
    assert world.sh("cat .envrc") == ""


def test_what_appears_later(world):
    world.sh("git init -q new")
    assert "new/.git" in world.up().stderr and "new/.git" not in world.up().stderr
    assert walls_not_holding(world) == {"git-hooks"}
    world.write(".envrc", "SECRET=1\n")
    assert "replacing the idle" in world.run("exec", "true").stderr
    assert world.sh("touch new/.git/hooks/pre-commit; cat .envrc") == ""
    assert not (world.workspace / "new/.git/hooks/pre-commit").exists()


@on_either_disk
def test_mount_sources_cannot_be_swapped_inside(world):
    (world.workspace / "deep/data").mkdir(parents=True)
    world.env["SANDBOX_MOUNT_DATA"] = f"bind {world.workspace}/deep/data /data"
    assert succeeding(world, "mv .sandbox-home old", "mv learnings-inbox old", "mv deep old",
                      "mv deep/data deep/old", "mv ../inbox/headless-runs ../inbox/old",
                      "touch /data/new") == ["touch /data/new"]


@pytest.mark.parametrize("planted", [
    ".sandbox-home", "learnings-inbox", "learnings-inbox/headless-runs", ".sandbox-home/.config",
    ".sandbox-home/.claude", "data"])
def test_a_planted_link_is_never_followed(world, planted):
    outside = world.root / "outside"
    outside.mkdir()
    link = world.workspace / planted
    link.parent.mkdir(exist_ok=True)
    link.symlink_to(outside)
    if planted == "data":
        world.env["SANDBOX_MOUNT_DATA"] = f"bind {link} /data"
    for command in (("up", "--no-attach"), ("run-headless", "true")):
        assert "refusing to follow the link" in world.run(*command, status=77).stderr
    assert os.listdir(outside) == [] and not world.engine.container(world.container)


@on_either_disk
def test_links_among_protected_files_bring_nothing_in(world):
    secret = make_repository(world, world.root / "outside", untracked={".git/hooks/x": "SECRET"})
    app = make_repository(world, "app")
    shutil.rmtree(app / ".git/hooks")
    (world.workspace / "fake").mkdir()
    links = {"app/.git/hooks": ".git/hooks", "app/.envrc": ".git/hooks/x", "app/.vscode": "",
             "fake/.git": ".git", "whole": "", ".envrc": ".git/hooks/x"}
    for name, target in links.items():
        (world.workspace / name).symlink_to(secret / target)
    assert world.sh("sudo grep -Rls SECRET /workspace/ || true") == ""
    sources = [mount["Source"] for mount in world.engine.container(world.container)["Mounts"]]
    assert not [source for source in sources if source.startswith(str(secret))]


@pytest.mark.root
def test_nothing_done_inside_unhides_a_file_at_the_next_start(world):
    make_repository(world, "app", untracked={"config/prod.yml": "SECRET"})
    world.write("tokens/personal", "SECRET")
    (world.workspace / ".envrc").symlink_to("tokens/personal")
    world.write("../projects/work/.envrc", "SECRET")
    world.env["SANDBOX_HIDE"] = "config/prod.yml"
    world.become(1000, 1000)
    world.sh("""rm .envrc; git init -q app/config; chmod 0 ../projects/work
                mkdir -p node_modules/x .sandbox-removed; mv app/config node_modules/x/moved
                mv tokens .sandbox-removed; mkdir app/config; touch app/config/prod.yml""")
    assert "refusing" in world.up("--recreate", status=77).stderr
    (world.root / "projects/work").chmod(0o755)
    world.up("--recreate")
    assert world.sh("sudo grep -rl SECRET /workspace/ || true") == ""
    assert (world.workspace / ".sandbox-removed/tokens/personal").read_text() == "SECRET"


def test_a_link_that_another_workspaces_sandbox_could_plant_is_refused(world):
    (world.root / "outside").mkdir()
    world.sh(f"mkdir inner; ln -s {world.root}/outside projects")
    inner = {"SANDBOX_WORKSPACE": world.workspace / "inner", "SANDBOX_LOGIN": f"{world.login}-in"}
    assert "refusing to follow the link" in world.up(env=inner, status=77).stderr


@on_either_disk
def test_a_git_folder_is_protected_wherever_it_lies(world):
    origin = make_repository(world, world.root / "origin")
    for top in (world.workspace / "bare", world.root / "projects/bare"):
        world.write(top / ".git", "gitdir: ./.bare\n")
        git(world, top.parent, "clone", "-q", "--bare", origin, top / ".bare")
        git(world, top, "worktree", "add", "-q", "main")
    headless = make_repository(world, "headless")
    (headless / ".git/HEAD").rename(headless / ".git/aside")
    git(world, make_repository(world, "later", {".husky/a": ""}), "config", "core.hooksPath",
        ".husky/_")
    commit = "commit -q --allow-empty -m Try"
    assert succeeding(
        world, f"git -C bare/main {commit}", f"git -C ../projects/bare/main {commit}",
    ) == [f"git -C bare/main {commit}"]
    world.sh("touch bare/.bare/hooks/x headless/.git/hooks/x later/.husky/_/x")
    assert not list(world.workspace.rglob("x"))


@on_either_disk
def test_a_workspaces_tracked_envrc_is_left_to_git(world):
    make_repository(world, world.workspace, {".envrc": "use nix\n"})
    assert world.sh("git status --short; cat .envrc") == "use nix"


@pytest.mark.root
def test_folders_of_other_owners_and_odd_names_do_not_stop_the_start(world):
    closed = world.write("../projects/work/.envrc", "SECRET").parent
    foreign = make_repository(world, "foreign")
    shutil.rmtree(foreign / ".git/hooks")
    make_repository(world, os.fsdecode(b"caf\xe9"))
    world.become(1000, 1000)
    for folder, mode in ((closed, 0o711), (foreign / ".git", 0o755)):
        os.chown(folder, 0, 0)
        folder.chmod(mode)
    assert "no mount can protect" in world.up().stderr
    assert succeeding(world, "cat ../projects/work/.envrc") == []
    assert f"no mount can protect {foreign}/.git/hooks" in world.run("doctor").stdout


def test_a_new_pattern_to_hide_asks_for_a_new_container(world):
    make_repository(world, "app", untracked={".envrc": "SECRET"})
    world.up()
    refused = world.up(env={"SANDBOX_HIDE": ".envrc"}, status=77).stderr
    assert "SANDBOX_HIDE changed" in refused and "--recreate" in refused
    assert world.sh("cat app/.envrc") == "SECRET"


@pytest.mark.root
@pytest.mark.transport("socket")
@pytest.mark.not_on("rootless", "its mount namespace is not ours to enter")
@pytest.mark.parametrize("target, written", [
    ("oss/app/.git/hooks", "app/.git/hooks/x"),
    ("inbox/headless-runs", "../inbox/headless-runs/x")])
def test_a_mount_that_comes_off_is_noticed_before_the_next_command(world, target, written):
    def detach():
        world.host("nsenter", "-t", str(inspect(world)["State"]["Pid"]), "-m", "-p",
                   "umount", "-ln", f"/workspace/{target}")

    make_repository(world, "app")
    world.sh("true")
    detach()
    assert_says(world.run("exec", "touch", written, status=None), "restarting the idle")
    busy = world.spawn("exec", "sh", "-c", "echo running; exec sleep 600")
    assert busy.stdout.readline() == "running\n"
    detach()
    assert_says(world.run("exec", "touch", written, status=77), "lost its mount")
    assert not list(world.workspace.rglob("x"))


def test_no_namespace_can_be_made_in_which_to_get_round_a_mount(world):
    assert succeeding(world, "unshare --user true", "unshare --user --map-root-user --mount true",
                      "python3 -c 'import threading; threading.Thread().start()'") == [
        "python3 -c 'import threading; threading.Thread().start()'"]
    assert any("seccomp=" in option for option in inspect(world)["HostConfig"]["SecurityOpt"])


def test_a_plain_restart_cannot_mount_through_a_planted_link(world):
    make_repository(world, "org/app")
    outside = make_repository(world, "../outside/app", untracked={".git/hooks/x": "SECRET"})
    world.sh(f"mv org old; ln -s {outside.resolve().parent} org")
    world.engine.call("POST", f"/containers/{world.container}/restart")
    assert succeeding(world, "grep -q SECRET org/app/.git/hooks/x") == []
