"""From a refusal to its cure: the prompt's note, `net pending`, `allow`, `deny` and `watch`."""
import pytest

from support.observe import assert_says
from support.repositories import make_repository
from support.scratch import Scratch
from support.site import Site

HOSTS = "one.test", "two.test", "three.test"
LOCAL = """
python3 -m http.server 8200 >/dev/null 2>&1 & until ss -ltn | grep -q :8200; do sleep .05; done
for host in localhost $(hostname) 0.0.0.0 127.0.0.2; do
    curl -fsS http://$host:8200/ >/dev/null
    python3 -c "import urllib.request as u; u.urlopen('http://$host:8200/')"
    node -e "fetch('http://$host:8200/').then(r => process.exit(r.status - 200))"
done
curl -fsS http://app.localhost:8200/ http://127.9.9.9:8200/ >/dev/null; kill $!"""


@pytest.fixture
def site(world, image):
    world.run("config", "set", "NETWORK", "allowlist")
    return Site(world, image, *HOSTS)


def fetch(world, host, *flags):
    return world.run("exec", *flags, "curl", "-fs", f"https://{host}/", status=None).stdout


def pending(world):
    return {row["host"]: row["count"] for row in world.json("net", "pending", "--json")["hosts"]}


@pytest.mark.once
def test_every_local_address_is_local(world, site):
    world.sh(LOCAL)
    assert world.run("net", "log").stdout == ""


@pytest.mark.once
@pytest.mark.parametrize("name", ["bash", "zsh", "fish"])
def test_the_next_prompt_shows_the_host_and_the_command(world, site, name):
    world.write(world.sandbox_home / ".zshrc", "")
    shell = world.terminal("shell", env={"SANDBOX_SHELL": name})
    shell.expect("@sandbox")
    shell.type("curl -s https://one.test")
    command = shell.expect(r"refused one\.test; .* on the host: sandbox ([^\r]*)\r")[1]
    world.run(*command.split())
    shell.type("curl -s https://one.test https://x{1,2,3,4,5,6}.test")
    shell.expect("hello")
    shell.expect("net pending")
    shell.type("echo (math 6 x 7)" if name == "fish" else "echo $((6 * 7))")
    shell.expect("42")
    assert shell.output.count("the gate refused") == 4


def test_allowing_and_denying_last_and_keep_the_presets(world, site):
    for host in (*HOSTS, "one.test"):
        assert fetch(world, host) == ""
    assert pending(world) == {"one.test": 2, "two.test": 1, "three.test": 1}
    assert "sandbox net allow two.test" in world.run("net", "pending").stdout
    world.run("net", "allow", "--save", "*.test")
    world.run("net", "deny", "two.test")
    assert pending(world) == {}
    for _ in range(2):
        assert [fetch(world, host) for host in HOSTS] == ["hello", "", "hello"]
        assert world.json("net", "--json")["allow"] == ["@github", "@packages", "@llm", "*.test"]
        assert_says(world.run("net", "allow", "two.test", status=2), "denied", "--save")
        assert pending(world) == {}
        world.run("down")
    world.run("net", "deny", "three.test")
    world.run("net", "allow", "--save", "two.test")
    assert [fetch(world, host) for host in HOSTS] == ["hello", "hello", ""]


@pytest.mark.once
def test_a_scratch_sandbox_has_its_own_rules_and_hints(world, site):
    box = Scratch(world, make_repository(world, "app"))
    said = world.run("exec", "--in", box.id, "curl", "-s", "https://one.test", status=56).stderr
    world.run(*said.split("`")[1].split()[1:])
    assert fetch(world, "one.test", "--in", box.id) == "hello"
    world.run("net", "deny", "--in", box.id, "one.test")
    assert fetch(world, "one.test", "--in", box.id) == ""
    assert world.run("config", "get", "DENY").stdout.strip() == ""


def test_a_request_waits_for_the_users_answer(world, site):
    world.up()
    watch = world.terminal("net", "watch")
    watch.expect("watching")
    assert_says(world.run("net", "watch", status=1), "another")
    assert world.json("verify", "--json")["ok"]
    assert not [host for host in pending(world) if "verify" in host]

    def answered(url, answer):
        before = len(site.requests)
        request = world.spawn("exec", "curl", "-fs", url)
        watch.expect(f"Allow {url.split('/')[2]}\\?")
        assert request.poll() is None and len(site.requests) == before
        watch.type(answer)
        return request.communicate()[0]

    assert answered("https://one.test", "once") == "hello"
    assert answered("http://one.test", "o") == "hello"
    assert answered("https://one.test", "no") == ""
    assert answered("https://one.test", "always") == "hello"
    assert answered("https://two.test", "never") == ""
    hosts = "one.test", "two.test", "10.0.0.1"
    assert [fetch(world, host) for host in hosts] == ["hello", "", ""]
    assert world.run("config", "get", "ALLOW").stdout.split()[-2:] == ["@llm", "one.test"]
    request = world.spawn("exec", "curl", "-fs", "https://three.test")
    watch.expect("Allow three.test")
    watch.control("c")
    assert request.wait(30) == 22


@pytest.mark.once
def test_strict_mode_asks_nobody(world, site):
    world.env["SANDBOX_STRICT"] = "1"
    said = world.run("exec", "curl", "-s", "https://one.test", status=56).stderr
    assert "`sandbox config add SANDBOX_ALLOW one.test`" in said
    for command in (["watch"], ["allow", "--save", "one.test"]):
        assert_says(world.run("net", *command, status=77), "strict")
    assert "one.test" not in world.run("config", "get", "ALLOW").stdout
