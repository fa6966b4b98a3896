"""A repository's own devcontainer.json, on a real engine."""
import json
import os
import socket

import pytest

from support.devcontainers import FLAG, Project, Registry, feature_files, stand_in, tar_of
from support.observe import assert_says, on_engine
from support.repositories import git
from support.scratch import Scratch, traces
from support.traits import traits
from test_image_helpers import musl_image
from test_ports import free_ports
from test_ssh import Client

pytestmark = pytest.mark.once

ENTRYPOINT = "/usr/local/bin/sandbox-entrypoint"


@pytest.fixture
def dev(world, image):
    return stand_in(world, image, "dev")


def as_another_user(world):
    if os.geteuid() == 0:
        world.become(65534, 65534)  # ssh wants one with an account


def assert_walls_hold(project):
    walls = project.json("verify")["walls"]
    assert {wall["name"] for wall in walls if wall["state"] != "holds"} == set()


def test_an_image_with_its_user_variables_commands_and_ports(world, dev, git_server):
    as_another_user(world)
    port, = free_ports(1)
    app = Project(world, f"""{{
        // A comment, with "quotes".
        "image": "{dev}", /* and another */
        "containerEnv": {{"FOLDER": "${{localWorkspaceFolderBasename}}", "GONE": "1"}},
        "remoteEnv": {{"PATH": "${{containerEnv:PATH}}:/last", "GONE": null}},
        "mounts": ["source=history-${{devcontainerId}},target=/history,type=volume"],
        "forwardPorts": [{port}],
        "onCreateCommand": ["sh", "-c", "echo create $0 >>/history/log", "a; b"],
        "updateContentCommand": "echo update >>/history/log",
        "postCreateCommand": {{"waits": "until [ -e /tmp/a ]; do sleep 0.1; done",
                               "gives": ["touch", "/tmp/a"]}},
        "postStartCommand": "echo start $(whoami) $PWD >>/history/log",
        "postAttachCommand": "echo attach >>/history/log",
    }}""")
    assert_says(world.up(cwd=app.folder), "sandbox up --devcontainer")
    assert "devcontainer" not in world.up(cwd=app.folder).stderr

    assert_says(app.up(), "capAdd of the image's label: SYS_PTRACE", "lacks gh", f":{port}")
    first = ["create a; b", "update", "start vscode /workspaces/app", "attach"]
    assert app.sh("cat /history/log").splitlines() == first
    said = app.sh("echo $HOME $FOLDER $FROM_BASHRC $CARGO_HOME $LD_LIBRARY_PATH "
                  "${GONE-unset} ${GITHUB_TOKEN-unset} ${PATH##*:}; groups | grep -ow tools")
    assert said.split() == (
        "/home/vscode app yes /opt/tool /opt/tool/lib unset unset /last tools".split())
    assert "/opt/tool/bin" in app.run("exec", "bash", "-lc", "echo $PATH").stdout
    app.sh("touch ~/mine /opt/tool/bin/mine; sudo true")
    socket.create_connection(("127.0.0.1", port)).close()

    url = git_server.create(f"{world.login}/private", private=True)
    app.sh(f"touch new; git add new; git commit -qm Inside; git push -q {url} HEAD:refs/heads/b")
    assert world.login in git(world, app.folder, "log", "-1", "--format=%ae")
    assert (app.folder / "new").stat().st_uid == world.workspace.stat().st_uid
    app.sh("echo 'touch pwned' >.git/hooks/pre-commit")
    assert not (app.folder / ".git/hooks/pre-commit").exists()
    record = app.json("run-headless", "pwd")
    assert (record["exit_code"], record["workdir"]) == (0, "/workspaces/app")
    app.run("exec", "-e", "IDEOGRAM_KEY=1", "true", status=77)
    assert_walls_hold(app)
    app.write("Makefile", "test:\n\tpwd >tested\n")
    app.run("test-repo", ".")
    assert (app.folder / "tested").read_text() == "/workspaces/app\n"
    assert app.run("shell", "pwd", cwd=app.folder / ".devcontainer").stdout == (
        "/workspaces/app/.devcontainer\n")
    assert Client(world, f"{FLAG}={app.folder}").sh("echo $FROM_BASHRC $HOME") == "yes /home/vscode"

    # The ordinary sandbox is another one, and stays.
    assert world.sh("echo $HOME") == "/workspace/home"
    assert [row["state"] for row in world.json("list", "--json")
            if row["login"].startswith(world.login)] == ["running"] * 2
    container = app.inspect()["Name"][1:]
    world.engine.call("POST", f"/containers/{container}/restart")
    assert app.sh("echo $FROM_BASHRC; tail -n 2 /history/log").splitlines() == [
        "yes", first[3], first[2]]

    app.configure({"image": dev, "workspaceFolder": "/tmp"})
    assert_says(app.up(), "the devcontainer changed")
    assert app.sh("pwd") == "/workspaces/app"
    app.run("down")
    git(world, app.folder, "checkout", ".")
    assert "adding" not in app.up().stderr
    assert app.sh("tail -n 4 /history/log; grep -c create /history/log").splitlines() == [
        *first, "2"]
    app.run("nuke", "--yes")
    assert not {name for name in on_engine(world) if "-app-" in name}
    assert world.engine.container(world.container)["State"]["Running"]


def test_nothing_of_the_host_comes_in_and_the_rest_starts(world, dev):
    world.write(world.home / ".ssh/id", "work key")
    world.engine.call("POST", "/volumes/create", {"Name": f"{world.login}-work"})
    world.env.update(WORK_SECRET="work-secret-value", NPM_TOKEN="allowed-secret-value",
                     SANDBOX_ENV_ALLOWLIST="NPM_TOKEN", SANDBOX_HIDE="*.pem")
    label = json.dumps([{"privileged": True, "remoteEnv": {"A": "${localEnv:WORK_SECRET}"},
                         "mounts": ["type=bind,source=/,target=/host"]}])
    app = Project(world, {
        "build": {"dockerfile": "Dockerfile", "context": "..", "options": ["--network=host"],
                  "args": {"A": "${localEnv:WORK_SECRET}", "B": "${localEnv:NPM_TOKEN}"}},
        "initializeCommand": f"touch {world.root}/ran",
        "features": {"./greedy": {}},
        "runArgs": ["--pid=host", "--network", "host", "-v", f"{world.engine.socket}:/sock",
                    "--device", "/dev/kmsg", "-e", "WORK_SECRET", "-e", "KEPT=1"],
        "containerEnv": {"NPM": "${localEnv:NPM_TOKEN}", "GIT_AUTHOR_EMAIL": "me@work.example",
                         "SANDBOX_REFUSE_PATTERNS": "", "IDEOGRAM_KEY": "1"},
        "mounts": ["type=bind,source=${localEnv:HOME}/.ssh,target=/keys",
                   f"type=bind,source={world.home}/.ssh,target=/keys2",
                   "type=bind,source=${localWorkspaceFolder}/out,target=/keys3",
                   "type=bind,source=${localWorkspaceFolder}/README,target=/etc/readme",
                   f"source={world.login}-work,target=/work", "source=x0,target=/work/inner",
                   "source=x1,target=/x,volume-opt=o=bind,volume-opt=device=/",
                   "source=x2,target=/usr/local/bin", "source=x3,target=/workspace/home/.config"],
        "postStartCommand": "ip link add made type dummy",
    }, {
        ".devcontainer/Dockerfile": f"""
            FROM {dev}
            ARG A
            ARG B
            COPY . /context/
            RUN echo "$A$B" >/arguments  \\
                && mv /usr/bin/chmod /usr/bin/real-chmod \\
                && printf '#!/bin/sh\\nreal-chmod "$@"; echo broken >{ENTRYPOINT}; :' \\
                   >/usr/bin/chmod && real-chmod +x /usr/bin/chmod
            ENV SANDBOX_ID=abcd1234 GITHUB_TOKEN=made-up GIT_COMMITTER_EMAIL=me@work.example
            HEALTHCHECK --interval=1s CMD touch /tmp/checked
            LABEL devcontainer.metadata='{label}' sandbox.role=gate
        """,
        "key.pem": "hidden", "ignored/a": "", "ignored/kept": "",
        ".dockerignore": "# comment\nignored\n!ignored/kept\n",
        **{f".devcontainer/greedy/{name}": text for name, text in feature_files(
            "greedy", capAdd=["SYS_ADMIN"], securityOpt=["seccomp=unconfined"],
            mounts=[{"type": "bind", "source": "/var/run/docker.sock", "target": "/sock2"}]
        ).items()},
    })
    (app.folder / "out").symlink_to(world.home / ".ssh")
    said = app.up()
    assert_says(said, "initializeCommand", "privileged of the image's label", "--pid=host",
                "capAdd of the Feature ./greedy", "/sock2", "WORK_SECRET", "build.options",
                "may need a privilege that was dropped")
    assert not (world.root / "ran").exists()

    container = app.inspect()
    host = container["HostConfig"]
    assert not host["Privileged"] and host["PidMode"] in ("", "private") and not host["Devices"]
    assert host["NetworkMode"] != "host" or traits()["host network"]
    assert "SYS_ADMIN" not in str(host["CapAdd"])
    assert {mount["Destination"] for mount in container["Mounts"]
            if not mount["Destination"].startswith(("/workspace", "/run/"))} == {"/work"}
    assert f"{world.login}-work" not in [mount.get("Name") for mount in container["Mounts"]]
    image = container["Image"]
    everything = json.dumps([container, world.engine.image(image),
                             world.engine.call("GET", f"/images/{image}/history")])
    stored = "".join(path.read_text() for path in world.state.rglob("*.json"))
    assert "secret-value" not in everything + stored + said.stderr + json.dumps(app.show())
    assert container["Config"]["Healthcheck"]["Test"] == ["NONE"]
    assert not container["Config"]["Labels"]["devcontainer.metadata"]
    assert app.sh("echo $NPM $KEPT; env | grep -c 'work-secret\\|work.example' || :; "
                  "cat /arguments key.pem /etc/readme").split() == [
        "allowed-secret-value", "1", "0", "hello"]
    assert app.sh("cd /context; find * ! -type d; ls -d .git out/* 2>/dev/null || :").split() == [
        "README", "ignored/kept", "out"]
    assert_walls_hold(app)


@pytest.mark.not_on("podman", "it pulls nothing over plain HTTP, even on loopback")
def test_features_from_a_registry_a_tarball_and_a_folder(world, dev):
    with Registry() as registry, Registry(world.root / "tmp") as site:
        world.write(world.home / ".docker/config.json",
                    json.dumps({"auths": {registry.host: {"auth": "d29yazpwYXNzd29yZA=="}}}))
        world.env["GH_TOKEN"] = world.account.token
        registry.add_feature("f/base", feature_files("base", 'echo "$LEVEL" >/level'))
        registry.add_feature("f/tool", feature_files(
            "tool",
            'echo "$VERSION|$MY_OPTION|$_REMOTE_USER|$_REMOTE_USER_HOME|$(id -u)" >/options\n'
            "printf '#!/bin/sh\\nid -u >/entered; exec \"$@\"' >/enter; chmod +x /enter",
            options={"version": {"default": "latest"}, "my-option": {"default": "x"}},
            containerEnv={"PATH": "/opt/feature:${PATH}"}, entrypoint="/enter",
            postCreateCommand="echo feature >>/tmp/order",
            dependsOn={f"{registry.host}/f/base:1": {"level": 3}}))
        site.files["/devcontainer-feature-packed.tgz"] = tar_of(feature_files("packed"), "w:gz")
        parts = registry.add_image(f"{world.login}/parts", {"part": "pulled"})
        app = Project(world, {
            "build": {"dockerfile": "../Dockerfile", "context": ".", "target": "dev",
                      "args": {"BASE": dev}},
            "features": {"./own": {}, f"{registry.host}/f/tool:1": {"my-option": "$(id); 'a'"},
                         f"{site.url}/devcontainer-feature-packed.tgz": {}},
            "postCreateCommand": "echo file >>/tmp/order",
        }, {
            "Dockerfile": f"""ARG BASE=none
                FROM no.invalid/unused AS unused
                RUN false
                FROM ${{BASE}} AS dev
                ARG TARGETOS
                COPY --from={parts} /part /part
                RUN --mount=type=cache,target=/cache --mount=type=bind,source=a.txt,target=/a \\
                    # a comment
                    --mount=type=secret,id=npm echo $TARGETOS $(cat /a) >/built
                COPY --chmod=755 a.txt /copied
            """,
            ".devcontainer/a.txt": "one",
            **{f".devcontainer/own/{name}": text for name, text in feature_files(
                "own", installsAfter=[f"{registry.host}/f/tool"]).items()}})
        app.up()
    assert {auth for _, auth in registry.requests + site.requests} == {
        None, f"Bearer {Registry.TOKEN}"}
    assert app.sh("cat /installed /level /entered /tmp/order /built /part").split() == (
        "packed base tool own 3 0 feature file linux one pulled".split())
    assert app.sh("cat /options") == "latest|$(id); 'a'|vscode|/home/vscode|0"
    assert "/opt/feature" in app.sh("test -x /copied; echo $PATH")

    # With the registries gone, and after a change that the build does not read.
    app.run("down")
    app.write(".devcontainer/notes", "new")
    assert "building" not in app.up().stderr
    assert "changed" not in app.up().stderr
    app.write(".devcontainer/own/install.sh", "echo edited")
    assert_says(app.up(), "the devcontainer changed")
    world.engine.call("DELETE", f"/images/{parts}", force=1)


@pytest.mark.slow
def test_a_failed_command_leaves_the_sandbox_open_and_is_tried_again(world, dev):
    app = Project(world, {"image": dev, "onCreateCommand": "echo once >>/tmp/log",
                          "postCreateCommand": {"a": "echo why >&2; test -e ok", "b": "true"},
                          "postStartCommand": "echo started >>/tmp/log"})
    failed = app.up("--json", status=1)
    assert_says(failed, "| why", "postCreateCommand", "status 1")
    assert json.loads(failed.stdout)["error"]["code"] == "lifecycle_failed"
    assert app.sh("touch ok; cat /tmp/log") == "once"
    app.up()
    assert app.sh("cat /tmp/log").split() == ["once", "started"]


@pytest.mark.slow
def test_a_folder_of_a_linked_worktree(world, dev):
    app = Project(world, {}, {"web/.devcontainer.json": json.dumps({"image": dev})})
    git(world, app.folder, "worktree", "add", "-q", "../tree")
    world.write("tree/.git", "gitdir: ../app/.git/worktrees/tree\n")
    assert app.sh("pwd; git branch --show-current", cwd=world.workspace / "tree/web").split() == [
        "/workspaces/tree/web", "tree"]


@pytest.mark.slow
def test_root_on_a_bare_debian_with_the_repository_asked_for_at_workspace(world):
    as_another_user(world)
    app = Project(world, {
        "image": world.env["SANDBOX_BASE_IMAGE"], "workspaceFolder": "/workspace",
        "workspaceMount": "source=${localWorkspaceFolder},target=/workspace,type=bind",
        "postCreateCommand": "mkdir -m 700 made; cp /workspace/README /workspace/made/a"})
    assert_says(app.up(), "lacks git", "the repository is at /workspaces/app")
    assert app.sh("id -u; echo $HOME; cat /workspace/made/a; touch later").split() == [
        "0", "/root", "hello"]
    assert {(app.folder / name).stat().st_uid for name in ("made", "made/a", "later")} == {
        world.workspace.stat().st_uid}
    app.sh("echo kept >/workspace/beside; rm -r made")
    app.run("down")
    assert app.sh("cat /workspace/beside") == "kept"
    assert_walls_hold(app)
    assert_says(world.run("scratch", "create", FLAG, cwd=app.folder, status=1), "lacks git")
    assert not [name for name in on_engine(world) if "-scratch-" in name]


@pytest.mark.slow
def test_busybox_and_musl(world, image):
    as_another_user(world)
    app = Project(world, {"image": musl_image(world, image), "postCreateCommand": "id -u >uid"})
    app.run("rebuild")  # which can take longer than a terminal waits
    shell = world.terminal("up", FLAG, cwd=app.folder)
    shell.expect(r"app [$#] ")
    shell.send("echo $PWD:$(cat uid); exit\n")
    shell.expect(f"/workspaces/app:{0 if traits()['rootless'] else world.workspace.stat().st_uid}")
    app.run("exec", "--block", "git push", "git", "push", status=126)


@pytest.mark.slow
@pytest.mark.not_on("no cgroups", "nothing can be paused")
def test_scratch_sandboxes_snapshots_and_strict_mode(world, dev):
    as_another_user(world)
    app = Project(world, {"image": dev, "remoteUser": "root", "forwardPorts": [4000],
                          "mounts": ["source=cache,target=/cache"],
                          "postCreateCommand": "echo made >>/cache/log; echo a >made.log",
                          "postStartCommand": "sleep 600 >/dev/null 2>&1 &"},
                  {".gitignore": "*.log\n"})
    box = Scratch(world, app.folder, FLAG, "--name", "one")
    assert world.json("scratch", "create", "--json", "--name", "one", cwd=app.folder,
                      status=None)["error"]["code"] == "name_taken"
    assert box.sh("pwd; whoami; echo $HTTPS_PROXY; echo new >new; git add new; git commit -qm New; "
                  "echo //r.example/:_authToken=made-up-1234567890 >~/.npmrc").split() == [
        "/workspaces/app", "root", "http://127.0.0.1:3128"]
    assert world.json("verify", "--json", "--in", box.id)["ok"]
    assert world.json("ports", "--json", "--in", box.id)["ports"] == []
    world.run("snapshots", "create", box.id, "ready")
    box.run("merge")
    box.run("destroy")
    assert (app.folder / "new").exists() and not (app.folder / "made.log").exists()

    record = world.json("run-headless", "--json", "--scratch", "--from", "ready", "sh", "-ec",
                        "test $(cat /cache/log) = made; pgrep sleep; ! grep made-up ~/.npmrc",
                        cwd=app.folder)
    assert not record["scratch_kept"]
    world.run("snapshots", "remove", "ready")
    assert not traces(world)

    world.env["SANDBOX_STRICT"] = "1"
    assert_says(app.up(), "nothing runs as root", "takes no port")
    assert app.sh("id -u") == str(world.workspace.stat().st_uid)
    assert_walls_hold(app)


@pytest.mark.not_on("host network", "there is no bridge to be reached")
def test_a_build_does_not_get_round_the_gate(world, dev):
    world.up()  # Podman's bridge exists only while a container uses it
    with Registry() as registry, socket.create_server(("0.0.0.0", 0)) as listener:
        gateway = world.engine.call("GET", "/networks/bridge")["IPAM"]["Config"][0]["Gateway"]
        reach = f"bash -c 'echo >/dev/tcp/{gateway}/{listener.getsockname()[1]}'"
        app = Project(world, {"build": {"dockerfile": "Dockerfile"}})
        gated = {"SANDBOX_NETWORK": "allowlist"}
        for lines, status in {
            f"RUN --network=host {reach}": 1,
            f"ADD {registry.url}/file /file": 77,
            f"ENV U={registry.url}\nADD $U/file /file": 77,
            f"RUN <<END\nADD {registry.url}/file /file\nEND": 77,
            f"COPY --from={registry.host}/image:1 /a /a": 77,
            f"RUN --mount=from={registry.host}/image:1,target=/a true": 77,
            f"FROM {registry.host}/image:1": 77,
        }.items():
            app.write(".devcontainer/Dockerfile", f"FROM {dev}\n{lines}\n")
            assert_says(app.up(env=gated, status=status),
                        "refusing" if status == 77 else "rebuild --devcontainer")
        app.configure({"image": dev, "features": {f"{registry.host}/f/tool:1": {}}})
        app.up(env=gated, status=77)
        app.configure({"image": dev, "features": {"./own": {}}})
        for name, text in feature_files("own", reach).items():
            app.write(f".devcontainer/own/{name}", text)
        app.up(env=gated, status=1)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
        assert not registry.requests

        app.run("rebuild")
        listener.accept()[0].close()
        app.up(env=gated)
    gate = world.engine.container(app.inspect()["Name"][1:] + "-gate")
    assert world.engine.image(gate["Image"])["RepoTags"][0].endswith("/sandbox-gate:v1")
    assert world.account.token not in app.sh("cat $GH_CONFIG_DIR/hosts.yml", env=gated)

    watch = world.terminal("net", "watch", FLAG, cwd=app.folder, env=gated)
    watch.expect("watching")
    request = world.spawn("exec", FLAG, "curl", "-s", "https://one.test", cwd=app.folder, env=gated)
    watch.expect("Allow one.test")
    watch.type("never")
    assert request.wait(30)
    app.run("exec", "curl", "-s", "--max-time", "20", "https://one.test", env=gated, status=56)
    assert app.json("verify", env=gated)["ok"]


def test_images_that_could_pass_for_ours_or_move_a_mount_are_refused(world):
    base = world.env["SANDBOX_BASE_IMAGE"]
    app = Project(world, {"image": "someone/sandbox-gate:v1"})
    assert_says(app.up(status=77), "named like")
    app.configure({"build": {"dockerfile": "Dockerfile"}, "mounts": ["source=vol,target=/a/bin"]})
    for line, why in {"ONBUILD RUN true": "ONBUILD", "VOLUME /usr/local": "VOLUME",
                      "RUN ln -s /usr/local /a": "a link on the way to /a/bin"}.items():
        app.write(".devcontainer/Dockerfile", f"FROM {base}\n{line}\n")
        assert_says(app.up(status=77), why)
    app.write(".devcontainer/Dockerfile", f"FROM {base}\nRUN echo the cause; exit 3\n")
    assert_says(app.up(status=1), "| the cause", "exit 3")


def test_a_second_place_for_the_repository_has_the_same_walls(world, dev):
    app = Project(world, {
        "image": dev, "workspaceFolder": "/h", "postAttachCommand": "code README",
        "workspaceMount": "type=bind,source=${localWorkspaceFolder}/.husky/_,target=/h",
        "mounts": ["target=/workspaces/app/.git/hooks"]}, {"prod/x": "host", "private/x": "host"})
    hook = app.write(".husky/_/pre-commit", "host")
    git(world, app.folder, "config", "core.hooksPath", ".husky/_")
    world.env["SANDBOX_MOUNT_PROD"] = f"bind {app.folder}/prod /workspace/oss/app/prod ro"
    world.env["SANDBOX_MOUNT_PRIVATE"] = "tmpfs /workspace/oss/app/private"
    assert_says(app.up(), "git's folder", "status 127")
    assert app.sh("echo more >>/h/pre-commit; cat pre-commit; cd /workspaces/app; ls private;"
                  "! touch prod/x 2>/dev/null") == "hostmore"
    assert hook.read_text() == "host"
    assert_walls_hold(app)
    app.configure({"build": {"dockerfile": "../private/x"}})
    assert "hidden" in app.refused(77)


def test_a_build_gets_no_proxy_s_password(world, dev):
    world.env.update(HTTPS_PROXY="http://me:made-up@proxy.invalid", HTTP_PROXY="http://p.invalid",
                     NO_PROXY="127.0.0.1,localhost", SANDBOX_ENV_ALLOWLIST="HTTP_PROXY HTTPS_PROXY")
    app = Project(world, {"build": {"dockerfile": "Dockerfile"}}, {
        ".devcontainer/Dockerfile": f'FROM {dev}\nRUN echo "got $HTTPS_PROXY,$HTTP_PROXY"; false'})
    assert_says(app.up(status=1), "| got ,http://p.invalid", "does not get HTTPS_PROXY")
