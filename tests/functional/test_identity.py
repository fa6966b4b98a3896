"""Which token may go in: the order of sources, the pin, and when GitHub is asked."""
import json
import time

import pytest

from support.github import made_up_token
from support.observe import assert_says, doctor, inspect, on_engine, token_inside

pytestmark = pytest.mark.once


def pinned(world):
    account = world.json("account", "--json")["account"]
    return account and account["id"]


def assert_refused(world, *parts, **options):
    assert_says(world.up(status=77, **options), "refusing", *parts)


def in_days(days, zone="UTC"):
    return time.strftime(f"%Y-%m-%d %H:%M:%S {zone}", time.gmtime(time.time() + days * 86400))


def test_the_first_up_takes_its_names_from_github_and_pins_the_account(world):
    world.account.login = world.login.upper()
    assert "not pinned" in world.run("account").stdout
    result = world.up("--json")
    assert_says(result, f"pinned {world.workspace}", world.account.login, world.account.id)
    assert json.loads(result.stdout)["login"] == world.login
    volumes = {f"{world.login}-{name}" for name in "toolchains gh claude codex gemini".split()}
    assert on_engine(world) == {world.container, world.image, *volumes}
    assert [request.token for request in world.github.requests] == [token_inside(world)]
    assert pinned(world) == world.account.id
    assert "pinned" not in world.up().stderr
    assert "is pinned" in world.run("account", env={"XDG_STATE_HOME": "relative"}).stdout


def test_gh_token_beats_gh_and_github_token_is_never_used(world):
    work = world.add_account("-work")
    world.env["GITHUB_TOKEN"] = work.token
    assert token_inside(world) == world.account.token
    second = world.github.add_token(world.account)
    assert token_inside(world, env={"GH_TOKEN": f" {second}\r\n"}) == second
    assert work.token not in world.sh("env") + str([r.token for r in world.github.requests])


def test_a_new_token_of_the_account_replaces_the_old_and_anothers_is_refused(world):
    world.up()
    container = inspect(world)["Id"]
    renewed = world.github.add_token(world.account)
    world.gh.log_in(world.account, renewed)
    world.up()
    assert token_inside(world) == renewed

    work = world.add_account("-work")
    for command in (["up", "--no-attach"], ["up"], ["exec", "touch", "ran"]):
        result = world.run(*command, env={"GH_TOKEN": work.token}, status=77)
        assert_says(result, "refusing", work.login, f"pinned to {world.login} ")
        assert work.token not in result.stderr
    world.gh.log_out()
    world.gh.log_in(work)
    assert_refused(world, work.login, "gh auth login")
    assert (token_inside(world), inspect(world)["Id"]) == (renewed, container)
    assert not (world.workspace / "ran").exists()


def test_the_pinned_account_is_used_although_the_work_one_is_active(world):
    world.up()
    world.run("down")
    world.gh.log_in(world.add_account("-work"))
    assert token_inside(world) == world.account.token


def test_the_pin_follows_the_id_through_a_rename(world):
    world.sh("touch ~/.cache/toolchains/kept")
    world.run("down")
    world.account.login = f"{world.login}-renamed"
    world.gh.log_in(world.add_account("-work"))
    assert world.json("up", "--no-attach", "--json")["container"] == world.container
    assert world.sh("ls ~/.cache/toolchains/kept >&2; git config user.email") == (
        world.account.noreply)
    for login in (world.login, world.account.login):
        assert_refused(world, env={"GH_TOKEN": world.github.add_account(login).token})


def test_a_token_is_asked_about_and_not_taken_on_ghs_word(bare_world):
    world = bare_world
    work = world.add_account("-work")
    world.gh.log_in(world.account, work.token)
    assert_refused(world, work.login, "SANDBOX_ACCOUNT", env={"SANDBOX_ACCOUNT": world.login})
    assert not pinned(world) and not on_engine(world)


def test_sandbox_account_chooses_among_ghs_accounts_in_any_case(bare_world):
    world = bare_world
    mixed = world.add_account("-MiXed")
    world.gh.log_in(mixed)
    world.gh.log_in(world.add_account("-work"))
    world.write(world.home / ".config/gh/hosts.yml",
                f"github.com:\n    users:\n        {mixed.login}:\n")
    found = doctor(world, env={"SANDBOX_ACCOUNT": mixed.login.lower()})
    assert str(mixed.id) in found["github"]["detail"]


def test_an_enterprise_managed_login_must_be_named(world):
    managed = world.add_account("_corp")
    world.gh.log_in(managed)
    assert_refused(world, "enterprise-managed", f"SANDBOX_ACCOUNT {managed.login}")
    assert_says(world.run("account", "use", managed.login, status=77), "enterprise-managed")
    assert not pinned(world) and not on_engine(world)
    assert token_inside(world, env={"SANDBOX_ACCOUNT": managed.login}) == managed.token


def test_a_token_close_to_expiry_gets_a_warning(world):
    def token(expires):
        return {"GH_TOKEN": world.github.add_token(world.account, expires=expires)}

    assert_says(world.up(env=token(in_days(2))), "warning", "expires at")
    assert "expires at" in doctor(world, env=token(in_days(3, "+0500")))["github"]["detail"]
    for no_cause in (in_days(30), in_days(0), "soon"):
        assert doctor(world, env=token(no_cause))["github"]["status"] == "ok"


OUTAGES = {
    "unreachable": lambda github: github.go_down(),
    "rate limit is used up (403)": lambda github: github.rate_limit(),
    "rate limit is used up (429)": lambda github: github.rate_limit(429, retry_after=60),
    "status 503": lambda github: github.respond(503, b"<html>Unicorn</html>"),
    "names no user": lambda github: github.respond(200, b"<html>Log in to the Wi-Fi</html>"),
}


def test_in_an_outage_only_a_token_that_was_verified_goes_in(world):
    world.up()
    world.run("down")
    unseen = {"GH_TOKEN": world.github.add_token(world.account)}
    for cause, begin in OUTAGES.items():
        begin(world.github)
        assert_refused(world, "not verified", cause, env=unseen)
        assert_says(world.run("doctor"), cause, "verified before")
        world.github.restore()
    assert not inspect(world)
    world.github.stall()
    assert_says(world.up(), "verified before")
    assert token_inside(world) == world.account.token


def test_a_revoked_token_is_refused_and_no_longer_counts_as_verified(world):
    world.up()
    world.run("down")
    world.github.revoke(world.account.token)
    world.github.requests.clear()
    assert_refused(world, "401", "gh auth login")
    assert len(world.github.requests) == 1
    world.github.go_down()
    assert_refused(world, "not verified")
    assert not inspect(world)


def test_up_on_a_running_sandbox_asks_again_after_an_hour(world):
    world.up()
    world.github.revoke(world.account.token)
    world.up()
    path, = (world.state / "tokens").iterdir()
    record = json.loads(path.read_text())
    path.write_text(json.dumps({**record, "checked_at": record["checked_at"] - 3601}))
    assert_refused(world, "401")


def test_a_reply_that_names_no_proper_login_names_nothing(bare_world):
    for user in ({"login": "../x", "id": 1}, {"login": "app[bot]", "id": 1}, {"login": "x"}, []):
        bare_world.github.respond(200, user)
        assert_refused(bare_world, "names no user account")


@pytest.mark.parametrize("token", ['"quoted"', "two words", "a\nX-Header: b", "a" * 5000],
                         ids=["quotes", "space", "line break", "long"])
def test_a_mangled_token_goes_nowhere(bare_world, token):
    result = bare_world.up(env={"GH_TOKEN": token}, status=2)
    assert_says(result, "GH_TOKEN", "Copy it again")
    assert token not in result.stderr and not bare_world.github.requests


def test_warm_runs_down_and_nuke_never_ask_github(world):
    world.up()
    world.github.requests.clear()
    calls = len(world.gh.calls)
    world.sh("true")
    assert len(world.gh.calls) == calls
    unseen = {"GH_TOKEN": made_up_token()}
    world.run("down", env=unseen)
    world.run("nuke", "--all", "--yes", env=unseen)
    world.run("down", env={**unseen, "SANDBOX_LOGIN": world.login})
    assert not world.github.requests and not on_engine(world)


def test_with_no_token_there_is_a_sandbox_and_a_login_made_inside_stays(world):
    world.remove_gh()
    assert_says(world.up(), "no GitHub token", "will not work", "gh auth login")
    assert not pinned(world) and not world.github.requests
    own = made_up_token()
    world.sh("cat >~/.config/gh/hosts.yml",
             input=f"github.com:\n    user: me\n    oauth_token: {own}\n")
    world.run("down")
    assert token_inside(world) == own


def test_with_no_token_the_instance_is_named_after_the_os_user(bare_world):
    bare_world.gh.log_out()
    user = bare_world.host("id", "-un").stdout.strip()
    found = doctor(bare_world, status=None)
    assert found["layout"]["login"] == user.lower().replace(".", "-")
    assert (found["github"]["status"], found["github"]["cure"]) == (
        "warn", "Run `gh auth login`, or set GH_TOKEN.")


def test_the_machines_own_gh_gives_its_token(bare_world):
    bare_world.use_real_gh()
    found = doctor(bare_world, env={"SANDBOX_ACCOUNT": bare_world.login})
    assert str(bare_world.account.id) in found["github"]["detail"]


def test_a_gh_that_the_sandbox_could_have_written_is_not_run(bare_world):
    world = bare_world
    world.write("bin/gh", f"#!/bin/sh\ntouch {world.root}/ran\n").chmod(0o755)
    found = doctor(world, env={"PATH": f"{world.workspace}/bin:bin:{world.env['PATH']}"})
    assert found["github"]["status"] == "ok"
    assert not (world.root / "ran").exists()


def test_account_use_moves_the_workspace_to_a_new_instance(world):
    world.sh("touch ~/first")
    second = world.add_account("-second")
    assert_says(world.run("account", "use", second.login, status=77), "holds a token")
    world.run("account", "use", "not a login", status=2)
    assert pinned(world) == world.account.id

    world.gh.log_in(second)
    assert_says(world.run("account", "use", second.login), "pinned", f"{world.login} keeps")
    assert "pinned" not in world.run("account", "use", second.login).stderr
    assert world.sh("test ! -e ~/first; gh auth token; git config user.email").split() == [
        second.token, second.noreply]
    assert_refused(world, env={"GH_TOKEN": world.account.token})

    world.run("account", "use", world.login)
    assert world.sh("test -e ~/first; gh auth token") == world.account.token


def test_an_instance_does_not_carry_a_token_to_a_workspace_of_another_account(world):
    world.env["SANDBOX_LOGIN"] = world.login
    world.up()
    world.run("down")
    world.gh.log_out()
    (world.root / "other").mkdir()
    assert world.sh("gh auth token || true", env={"SANDBOX_WORKSPACE": world.root / "other"}) == ""


def test_a_pin_that_cannot_be_read_stops_the_start(bare_world):
    world = bare_world
    world.run("account", "use", world.login)
    pin, = (world.state / "workspaces").iterdir()
    assert json.loads(pin.read_text())["version"] == 1
    for text, cause in [('{"version": 2}', "newer sandbox"), ("{", "damaged"), ("", "account use"),
                        ("\0" * 200, "account use"), ('{"version": 1}', "account use")]:
        pin.write_text(text)
        assert_says(world.up(status=1), pin, cause)
        assert pin.read_text() == text
    assert not on_engine(world)


def test_among_several_logins_of_gh_the_first_pin_is_not_guessed(bare_world):
    world, work = bare_world, bare_world.add_account("-work")
    world.gh.log_in(work)
    world.write(world.home / ".config/gh/hosts.yml",
                f"github.com:\n    users:\n        {world.login}:\n            oauth_token: a\n"
                f"        {work.login}:\n    user: {work.login}\n")
    assert_says(world.run("exec", "true", status=77), work.login, "SANDBOX_ACCOUNT")
    assert not list(world.state.glob("pins/*")) and not on_engine(world)
