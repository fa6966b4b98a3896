"""What the images hold, and when they are built. No test here runs the large apt layers again."""
import io
import json
import tarfile
from urllib.parse import parse_qs

import pytest

from support.certificates import issue
from support.engine_proxy import EngineProxy
from support.image import builder_of, gate_of
from support.observe import assert_says, doctor, inspect, on_engine
from support.site import Site

pytestmark = pytest.mark.once

USES_EACH_TOOL = """
    cd /tmp
    for tool in git gh sudo curl jq rg make g++ pkg-config node npm pip \\
        mise corepack python vi wget file cmake zip rsync ss; do $tool --version; done
    ssh -V
    git commit --help | grep -q GIT-COMMIT
    node -e 'assert(process.release.lts && parseInt(process.versions.node) >= 24)'
    bash -ic '_completion_loader git; _completion_loader gh; declare -F __git_main __start_gh'
    echo 'int main(void) { return 0; }' | cc -x c - && ./a.out
    python3 -m venv --without-pip venv && venv/bin/python -c 'import ensurepip'
    for agent in claude codex gemini; do if command -v $agent; then exit 1; fi; done
"""


@pytest.fixture
def empty_base(world):
    """A base image with no shell, on which the build fails at its first RUN."""
    engine, name = world.engine, f"{world.login}-empty"
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.addfile(tarfile.TarInfo(name))
    engine.raw("POST", "/images/create", archive.getvalue(), fromSrc="-", repo=name, tag="1")
    yield f"{name}:1"
    steps = [engine.image(f"{name}:1")["Id"]]
    everything = engine.call("GET", "/images/json", all=1)
    for parent in steps:
        steps += [image["Id"] for image in everything if image["ParentId"] == parent]
    for step in reversed(steps[1:]):
        engine.call_if_present("DELETE", f"/images/{step}")


def test_the_image_has_the_tools_and_no_agent_within_its_size(world, image):
    result = world.engine.run(f"{world.login}-tools", image, "bash", "-ec", USES_EACH_TOOL)
    assert result.returncode == 0, result
    assert world.engine.image(image)["Size"] <= 1300 * 10**6


@pytest.mark.parametrize("network", ["open", "allowlist"])
def test_gh_works_with_a_github_that_has_no_project_cards(world, git_server, network):
    name = f"{world.login}/notes"
    git_server.create(name)
    world.env.update(SANDBOX_NETWORK=network, SANDBOX_HOSTS=git_server.hosts)
    shown = world.sh(f"""export GH_REPO={name}
        ! gh api graphql -f query='{{ viewer {{ projectCards }} }}' 2>&1
        gh pr view 1; gh issue view 1; gh pr edit 1 --title Better""")
    assert "Projects (classic)" in shown and shown.count("A change") == 2
    assert git_server.deeds == [f"updatePullRequest {name}"]


def test_a_second_login_reuses_the_image(world, image):
    assert doctor(world)["image"]["detail"] == "not built yet"
    with EngineProxy(world.engine, world.root / "e.sock") as proxy:
        result = world.up(env={"DOCKER_HOST": proxy.host})
    assert "building" not in result.stderr
    assert not any(path.startswith("/build") for _, path in proxy.requests)
    inputs = [world.engine.image(tag)["Config"]["Labels"]["sandbox.inputs"]
              for tag in (image, world.image)]
    assert inputs[0] == inputs[1]
    assert doctor(world)["image"]["status"] == "ok"


def test_rebuild_shows_its_steps_and_each_input_counts(world):
    result = world.run("rebuild", "--json")
    assert_says(result, f"building the image {world.image}", " 1/", "FROM", "install-packages")
    assert json.loads(result.stdout) == {
        "image": world.image, "image_id": world.engine.image(world.image)["Id"]}

    certificates = world.env["SANDBOX_CA_FILE"]
    with open(certificates) as file:
        text = file.read()
    for env, changed in [
        ({"SANDBOX_PACKAGES": "tmux"}, True),
        ({"SANDBOX_BASE_IMAGE": f"{world.login}-other"}, True),
        ({"SANDBOX_CA_FILE": world.write(world.home / "more.pem", text * 2)}, True),
        ({"SANDBOX_CA_FILE": world.write(world.home / "same.pem", f"A remark\n{text}")}, False),
        ({"SANDBOX_MEMORY": "1g"}, False),
        ({"SSL_CERT_FILE": certificates}, False),
        ({"SSL_CERT_FILE": issue(world.root / "tmp", "another.test")}, True),
        ({"SSL_CERT_FILE": issue(world.workspace, "writable-inside.test")}, False),
    ]:
        assert (doctor(world, env=env)["image"]["detail"] == "its inputs have changed") == changed


def test_up_replaces_an_image_of_other_inputs(world, image):
    engine = world.engine
    engine.create(f"{world.login}-seed", image)
    old = engine.call("POST", "/commit", {"Labels": {"sandbox.inputs": "earlier"}},
                      container=f"{world.login}-seed", repo=f"{world.login}/sandbox", tag="v1")
    world.up()
    assert inspect(world)["Image"] == engine.image(world.image)["Id"] != old["Id"]
    left = [each["Id"].removeprefix("sha256:")
            for each in engine.call("GET", "/images/json", all=1)]
    assert old["Id"].removeprefix("sha256:") not in left


def test_a_failed_build_shows_its_step_and_leaves_the_old_image(world, empty_base):
    world.up()
    before = world.engine.image(world.image)["Id"]
    result = world.up(env={"SANDBOX_BASE_IMAGE": empty_base}, status=1)
    assert_says(result, f"building the image {world.image}", "Debian or Ubuntu")
    failure, = [line for line in result.stderr.splitlines() if "the image build failed" in line]
    assert "RUN sh /usr/local/lib/sandbox/install-packages" in failure
    assert world.engine.image(world.image)["Id"] == before
    assert world.sh("echo still up") == "still up"


def test_the_build_gets_the_packages_the_proxy_and_no_cache(world, empty_base):
    env = {"SANDBOX_BASE_IMAGE": empty_base, "SANDBOX_PACKAGES": "tmux, libpq-dev",
           "HTTPS_PROXY": "http://proxy.invalid:3128", "http_proxy": world.github.url}
    with EngineProxy(world.engine, world.root / "e.sock") as proxy:
        world.run("rebuild", "--no-cache", env={**env, "DOCKER_HOST": proxy.host}, status=1)
    query, = [parse_qs(path) for _, path in proxy.requests if path.startswith("/build")]
    assert query["nocache"] == ["1"]
    # A proxy on the host's loopback is out of a container's reach.
    assert json.loads(query["buildargs"][0]) == {
        "BASE_IMAGE": empty_base, "PACKAGES": "tmux libpq-dev", "TOOLS": "",
        "HTTPS_PROXY": env["HTTPS_PROXY"]}


def dockerfiles_built(world, *arguments, env, **options):
    with EngineProxy(world.engine, world.root / "e.sock") as proxy:
        world.run(*arguments, env={**env, "DOCKER_HOST": proxy.host}, **options)
    return [parse_qs(path)["dockerfile"][0]
            for _, path in proxy.requests if path.startswith("/build")]


@pytest.mark.slow
def test_a_change_of_packages_compiles_nothing(world):
    show = "sha256sum /usr/local/bin/sandbox-* /usr/libexec/sandbox/rmdir.so"
    world.env["SANDBOX_NETWORK"] = "allowlist"
    programs = world.sh(f"test ! -e /usr/bin/hello; {show}")
    world.env["SANDBOX_PACKAGES"] = "hello"
    assert dockerfiles_built(world, "up", "--no-attach", "--recreate", env={}) == [
        "Dockerfile", "image/helpers/Dockerfile"]
    assert world.sh(f"hello; {show}") == f"Hello, world!\n{programs}"
    # Those two steps could not compile our programs.
    world.sh("cd /usr/include; for header in jansson sodium event; do test ! -e $header.h; done")


def test_a_container_gets_the_image_that_was_checked(world, image):
    """Another caller moves the login's tag just before the container is made."""
    engine = world.engine

    def move_tag(method, path):
        if path.startswith("/containers/create"):
            engine.call("POST", f"/images/{gate_of(image)}/tag", repo=f"{world.login}/sandbox",
                        tag="v1")

    with EngineProxy(engine, world.root / "e.sock") as proxy:
        proxy.before = move_tag
        world.up(env={"DOCKER_HOST": proxy.host})
    assert inspect(world)["Image"] == engine.image(image)["Id"]


def test_the_gate_has_a_small_image_of_its_own_which_nuke_removes(world, image):
    engine, gate = world.engine, f"{world.container}-gate"
    world.env["SANDBOX_NETWORK"] = "allowlist"
    assert doctor(world)["gate-image"]["detail"] == "not built yet"
    world.run("rebuild")
    assert doctor(world)["gate-image"]["status"] == "ok"
    world.up()
    own = engine.image(gate_of(world.image))
    assert engine.container(gate)["Image"] == own["Id"] and own["Size"] < 30 * 10**6
    assert not set(own["RootFS"]["Layers"]) & set(engine.image(image)["RootFS"]["Layers"])
    with tarfile.open(fileobj=io.BytesIO(engine.raw("GET", f"/containers/{gate}/export"))) as tar:
        assert [name for name in tar.getnames() if "bin/" in name] == [
            "usr/local/bin/sandbox-entrypoint", "usr/local/bin/sandbox-gate"]

    assert builder_of(world.image) in on_engine(world)
    world.run("nuke", "--yes")
    assert not on_engine(world) and not list(world.state.glob("images/*"))


def test_the_sandbox_cannot_add_to_the_gates_package_hosts_or_cas(world, image):
    site = Site(world, image, "allowed.test", "other.test")
    world.env.update(SANDBOX_NETWORK="allowlist", SANDBOX_ALLOW="@packages", KEY="made-up-value",
                     SANDBOX_MASK="KEY@allowed.test")
    world.sh("""echo other.test:80 | sudo tee -a /etc/sandbox/package-hosts
                sudo cp /usr/local/share/ca-certificates/sandbox-gate.crt $SSL_CERT_FILE""")
    for record in world.state.glob("images/*"):
        record.unlink()
    world.engine.call("DELETE", f"/containers/{world.container}-gate", force=1)
    assert world.sh("curl -fsS https://allowed.test/; ! curl -fs http://other.test/") == "hello"
    assert len(site.requests) == 1


@pytest.mark.slow
def test_a_builder_too_old_for_the_gate_serves_the_other_modes(world, image):
    engine, alias = world.engine, f"{world.login}-base"
    engine.call("POST", f"/images/{world.env['SANDBOX_BASE_IMAGE']}/tag", repo=alias, tag="1")
    world.env["SANDBOX_BUILDER_IMAGE"] = f"{alias}:1"
    assert doctor(world)["builder-image"]["status"] == "ok"
    world.up()
    made = engine.run(f"{world.login}-old", builder_of(world.image), "sh", "-ec", """
        rm -rf /out build/sandbox-gate /usr/include/llhttp.h /usr/share/llhttp
        sh compile-gate; sh collect; ls /out""")
    assert (made.returncode, made.stdout) == (0, "helpers\nset-uid\n")
    engine.call("POST", "/commit", container=f"{world.login}-old",
                repo=f"{world.login}/sandbox-builder", tag="v1")

    result = world.up("--recreate", env={"SANDBOX_NETWORK": "allowlist"}, status=1)
    assert_says(result, "llhttp", "SANDBOX_BUILDER_IMAGE")
    assert not inspect(world)
    assert world.sh("echo open") == "open"
