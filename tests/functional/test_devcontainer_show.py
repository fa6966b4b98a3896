"""Reading a repository's devcontainer.json. None of this has an engine."""
import json

import pytest

from support.devcontainers import Project, Registry, digest, dropped, feature_files, tar_of


@pytest.fixture
def world(bare_world):
    bare_world.env["DOCKER_HOST"] = f"unix://{bare_world.root}/none.sock"
    with Registry() as registry:
        bare_world.registry = registry
        bare_world.base = registry.add_image("base", {}, User="node", Labels={
            "devcontainer.metadata": json.dumps([
                {"postCreateCommand": "first", "securityOpt": ["label=disable"],
                 "containerEnv": {"A": "label", "B": "label"}, "mounts": ["target=/a"]}])})
        yield bare_world


def compose(world, text, **files):
    return Project(world, {"dockerComposeFile": "c.yml", "service": "app"},
                   {".devcontainer/c.yml": text.replace("BASE", world.base), **files})


def test_the_label_and_the_file_are_merged_and_variables_expand(world):
    app = Project(world, {
        "image": world.base, "workspaceFolder": "/src/${localWorkspaceFolderBasename}/sub",
        "workspaceMount": "src=${localWorkspaceFolder},dst=/src/app,type=bind",
        "postCreateCommand": ["second", "${containerWorkspaceFolder} ${HOME} ${devcontainerId}"],
        "containerEnv": {"B": "${localEnv:TERM}", "C": "${env:HOME:a:b}", "D": 1},
        "mounts": [{"type": "tmpfs", "target": "/a"}], "appPort": ["0.0.0.0:8000:80", 22],
        "hostRequirements": {"gpu": True}, "surprise": 1, "customizations": {}})
    shown = app.show()
    first, (second, text) = shown["postCreateCommands"]
    assert (first, second, text[:21], len(text)) == ("first", "second", "/src/app/sub ${HOME} ", 73)
    assert shown["containerEnv"] == {"A": "label", "B": "xterm", "C": "a", "D": "1"}
    assert (shown["remoteUser"], shown["ports"]) == ("node", {"8000": 80})
    assert [mount["type"] for mount in shown["mounts"]] == ["tmpfs"]
    assert {row["property"] for row in shown["dropped"]} == {
        "securityOpt", "containerEnv", "appPort", "hostRequirements.gpu", "surprise"}
    assert not shown["unknown"]


@pytest.mark.parametrize("encoding, newline", [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"),
                                               ("utf-8", "\r")])
def test_files_as_editors_save_them(world, encoding, newline):
    app = compose(world, "services:\n  app:\n    build: .\n    env_file: e\n",
                  **{".devcontainer/Dockerfile": f"FROM \\\n {world.base}\nUSER me\n",
                     ".devcontainer/e": "export A='$b c'\nD=\"e\" # f\n"})
    app.configure('// a\n{"dockerComposeFile": "c.yml", // b\n"service": "app",\n}')
    clean = app.show()
    assert (clean["remoteUser"], clean["containerEnv"]["D"]) == ("me", "e")
    for path in (app.folder / ".devcontainer").iterdir():
        path.write_bytes(path.read_text().replace("\n", newline).encode(encoding))
    assert app.show() == clean


def test_where_the_file_is_looked_for(world):
    app = Project(world, {"image": world.base, "name": "first\x1b[2J"})
    app.write(".devcontainer.json", {"image": world.base, "name": "second"})
    for name in "ab":
        app.write(f".devcontainer/{name}/devcontainer.json", {"image": world.base, "name": name})
    app.write("src/deep/file", "")
    assert "first\\x1b" in world.run("devcontainer", "show", "app/src/deep").stdout
    (app.folder / ".devcontainer/devcontainer.json").unlink()
    assert app.show()["name"] == "second"
    (app.folder / ".devcontainer.json").unlink()
    assert "2 files to choose from" in app.refused(2)
    assert world.json("devcontainer", "show", "--json",
                      "--devcontainer=app/.devcontainer/b/devcontainer.json")["name"] == "b"
    assert "has no .devcontainer" in world.run("up", "--devcontainer", status=2).stderr
    world.run("devcontainer")
    assert "for editors" in world.run("devcontainer", "show", status=2).stderr


@pytest.mark.parametrize("text, why", [
    ('{\n  "image": "a"\n  "name": "b"\n}', "devcontainer.json:3:8: '}' expected"),
    ('{"image": "a", /* b', "devcontainer.json:1:16: this comment has no end"),
    ("", "devcontainer.json:1:"), ("[]", "has to be an object"), ("{}", "has no image"),
    ('{"a":' + "[" * 100, "1:69: it is nested deeper"),
    ('{"a": "%s"}' % ("x" * (1 << 20)), "limit of 1 MiB"),
    ('{"image": "--privileged"}', "not the name of an image"),
    ('{"image": "BASE",\n "postStartCommand": 5}', ":2:2: postStartCommand has to be"),
    ('{"image": "BASE", "remoteUser": "a; reboot"}', "a user's name"),
    ('{"image": "BASE", "name": "%s"}' % ("${devcontainerId}" * 20000), "expand past the limit"),
    ('{"dockerFile": "missing"}', "missing"),
], ids=lambda value: value[:24])
def test_a_bad_file_gets_its_place_and_cause(world, text, why):
    assert why in Project(world, text.replace("BASE", world.base)).refused(2)


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))


@pytest.mark.parametrize("text, why", [
    ("services:\n  app:\n\timage: a\n  b: [", "c.yml:3:"), ("a: *b", "c.yml:1:5: no anchor"),
    (LAUGHS, "aliases expand past the limit"), ("a: " + "[" * 100, "c.yml:1:"),
    ("services: {other: {image: a}}", "service has to be"),
    ("services: {app: {image: '${A:?}'}}", "needs a value for A"),
], ids=lambda value: value[:24])
def test_a_bad_compose_file(world, text, why):
    assert why in compose(world, text).refused(2)


def test_compose_takes_nothing_of_the_host(world):
    world.write(world.home / "work.env", "LEAK=work-value")
    world.env["WORK"] = "work-value"
    shown = compose(world, f"""
        include: [/etc/other.yml]
        volumes:
          theirs: {{external: true}}
        services:
          common: {{image: BASE, profiles: [never], environment: {{SHARED: "$$1"}}}}
          app:
            extends: common
            env_file: [{world.home}/work.env]
            environment: [WORK, "COPY=${{WORK}}"]
            network_mode: host
            volumes: ["theirs:/a", "~/.ssh:/b"]
          db: {{image: BASE, pid: host, cap_add: [ALL], secrets: [key], volumes: ["/:/c"]}}
    """).show()
    assert "work-value" not in json.dumps(shown)
    assert shown["containerEnv"]["SHARED"] == "$1"
    assert [(service["name"], service["mounts"], service["copies"])
            for service in shown["services"]] == [("db", [], [])]
    assert {row["property"].removeprefix("services.") for row in shown["dropped"]} >= {
        "include", "app.env_file", "app.network_mode", "app.volumes", "db.pid", "db.cap_add",
        "db.secrets", "db.volumes", "dockerComposeFile"}


@pytest.mark.parametrize("config", [
    {"build": {"dockerfile": "Dockerfile", "context": "../.."}},
    {"build": {"dockerfile": "Dockerfile", "context": "link"}},
    {"build": {"dockerfile": "link/Dockerfile", "context": "."}},
    {"build": {"dockerfile": "Dockerfile", "context": "../.git"}},
    {"build": {"dockerfile": "../secret/Dockerfile"}},
    {"dockerComposeFile": "/etc/passwd", "service": "a"},
    {"image": "a", "features": {"./link": {}}},
    {"image": "a", "features": {"../beside": {}}},
    {"image": "a", "features": {"http://localhost:1/devcontainer-feature-a.tgz": {}}},
])
def test_nothing_outside_the_repository_is_read(world, config):
    world.env["SANDBOX_HIDE"] = "secret"
    app = Project(world, config, {".devcontainer/Dockerfile": "FROM a", "secret/Dockerfile": ""})
    (app.folder / ".devcontainer/link").symlink_to(world.home)
    assert "refusing" in app.refused(77)


def test_the_order_of_features(world):
    def show(features, first=(), **metadata):
        for name in "abcd":
            for file, text in feature_files(name, **metadata.get(name, {})).items():
                app.write(f".devcontainer/{name}/{file}", text)
        app.configure({"image": world.base, "features": {f"./{name}": {} for name in features},
                       "overrideFeatureInstallOrder": [f"./{name}" for name in first]})
        return "".join(row["id"][2] for row in app.show(status=None).get("features", []))

    app = Project(world, {})
    assert show("cba") == "abc"
    assert show("ab", a={"installsAfter": ["./b", "./d"]}) == "ba"
    assert show("ab", a={"dependsOn": {"./d": {}}}) == "bda"
    assert show("ad", a={"dependsOn": {"./d": {"other": "options"}}}) == "dda"
    assert show("abc", first="cb") == "cba"
    assert show("abc", first="a", a={"installsAfter": ["./c"]}) == "bca"
    show("a", a={"dependsOn": {"./b": {}}}, b={"installsAfter": ["./a"]})
    assert "circular dependency: ./a, ./b" in app.refused(2)


def test_digests_and_the_lockfile(world):
    registry, name = world.registry, f"{world.registry.host}/f/tool:1"
    locked = registry.add_feature("f/tool", feature_files("tool", version="1.0.0"))
    files = feature_files("tool", version="1.1.0", privileged=True)
    registry.add_feature("f/tool", files)
    app = Project(world, {"image": world.base, "features": {name: {}}})

    def lock(feature, integrity):
        app.write(".devcontainer/devcontainer-lock.json",
                  {"features": {feature: {"integrity": integrity}}})

    layer = f"/store/{digest(tar_of(files))}"
    registry.files[layer] = tar_of(feature_files("other"))
    assert "its digest is" in app.refused(77)
    registry.files[layer] = tar_of(files)
    assert app.show()["features"][0]["version"] == "1.1.0" and "privileged" in dropped(app.show())
    lock(name, locked)
    assert app.show()["features"][0]["version"] == "1.0.0"

    with Registry(world.root / "tmp") as site:
        url = f"{site.url}/devcontainer-feature-a.tgz"
        app.configure({"image": world.base, "features": {url: {}}})
        site.files["/devcontainer-feature-a.tgz"] = tar_of({"../out": "", **files}, "w:gz")
        assert "climbs out" in app.refused(77)
        lock(url, locked)
        assert "the lockfile has" in app.refused(77)
    assert url in app.show()["unknown"][0]


@pytest.mark.parametrize("lines", [
    "ONBUILD RUN --mount=type=cache,id=other,target=/c true",
    "RUN \f--mount=type=cache,id=other,target=/c true",
    "RUN <<E\nRUN --mount=type=cache,id=other,target=/c true\nE",
    'RUN <<E\nRUN\f--"mount"=type=cache,id=other,target=/c true\nE'])
def test_no_flag_of_a_dockerfile_goes_unjudged(world, lines):
    app = Project(world, {"build": {"dockerfile": "Dockerfile"}},
                  {".devcontainer/Dockerfile": f"FROM {world.base}\n{lines}\n"})
    assert "not judged" in app.refused(77)


def test_the_search_for_here_documents_and_extends_are_limited(world):
    app = compose(world, "services:\n  app:\n    image: BASE\n    environment:\n"
                  + "".join(f"      a{i}: b\n" for i in range(9000))
                  + "".join(f"  s{i}: {{extends: app, profiles: [x]}}\n" for i in range(250)))
    assert "limit" in app.refused(2)
    app.configure({"build": {"dockerfile": "Dockerfile"}})
    app.write(".devcontainer/Dockerfile", "FROM a\n" + "RUN echo 1 << 2\n" * 4900 + "\n" * 900000)
    assert "has no end" in app.refused(2)


@pytest.mark.parametrize("source", ["${PWD}", "${UNSET}"])
def test_compose_s_variables_that_a_shell_would_set(world, source):
    app = compose(world, "services:\n  app:\n    image: BASE\n    user: ${UID}:${GID}\n"
                         f"    volumes: ['{source}:/app']\n")
    app.configure({"dockerComposeFile": "c.yml", "service": "app", "workspaceFolder": "/app"})
    shown = app.show()
    assert (shown["workspaceMount"]["target"], shown["containerUser"]) == ("/app", "node")


def test_a_service_that_extends_another_file_s_and_both_kinds_of_env_file(world):
    app = compose(world, "services: {app: {extends: {file: ../ops/base.yml, service: b}}}", **{
        "ops/base.yml": "services: {b: {build: {args: [A=1]}, env_file: a.env}}",
        "ops/Dockerfile": f"FROM {world.base}", ".devcontainer/.env": "DB=x\n",
        "ops/a.env": 'URL=pg://${DB}/y # z\nM="l1\nl2"\nN="a\\nb\\$c"\nS=\'$DB\\n\'\n'})
    shown = app.show()
    assert shown["build"]["context"] == str(app.folder / "ops")
    assert [shown["containerEnv"][name] for name in ("URL", "M", "N", "S")] == [
        "pg://x/y", "l1\nl2", "a\nb$c", "$DB\\n"]
    app.write("ops/base.yml", "services: {b: {extends: c}}")
    assert "the service c, which is not there" in app.refused(2)
    app.configure({"image": world.base, "runArgs": ["--env-file", "dev.env"]})
    app.write("dev.env", '# c\nP=ab$cd\nQ="a" #b\n')
    assert [app.show()["containerEnv"][name] for name in "PQ"] == ["ab$cd", '"a" #b']


def test_a_registry_cannot_lead_to_another_port_of_the_host(world):
    with Registry() as other:
        world.registry.url = other.url  # where it sends clients for a token
        app = Project(world, {"image": world.base})
        assert f"refusing to fetch from {other.host}" in app.show()["unknown"][0]
        assert other.requests == []


def test_a_bind_that_cannot_be_as_asked_is_named(world):
    world.base = world.registry.add_image("volume", {}, Volumes={"/app/data": {}})
    shown = compose(world, """
services:
  app:
    image: BASE
    environment: {build: dev}
    volumes: ["..:/app", "../data:/app/data", "../fixtures:/app/fixtures:ro"]
""", **{"data/a": "", "fixtures/a": ""}).show()
    assert "has a VOLUME there" in dropped(shown) and "it is writable" in dropped(shown)
    assert [mount["target"] for mount in shown["mounts"]] == ["/app/data"]
    assert shown["containerEnv"]["build"] == "dev"
