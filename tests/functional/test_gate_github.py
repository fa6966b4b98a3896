"""The identity wall, with the real git and gh. The mock would take every write that is refused."""
import pytest

from support.github import made_up_token
from support.records import begin

pytestmark = pytest.mark.once

NOT_CORP = "add SANDBOX_PUSH_OWNERS corp"
CHANGE = "git commit -q --allow-empty -m Change"
# Each permit's commands for the repository in $GH_REPO, and what they then do to it.
GUARDED = {
    "workflows": {"gh workflow run ci.yml": "POST {}/actions/workflows/7/dispatches"},
    "releases": {"gh release create v1 --notes First": "POST {}/releases",
                 "gh api https://uploads.github.com/repos/$GH_REPO/releases/1/assets?name=a "
                 "--input /etc/hostname": "POST {}/releases/1/assets"},
    "secrets": {"gh secret set NAME --body made-up": "PUT {}/actions/secrets/NAME"},
    "keys": {"gh repo deploy-key add /etc/hostname": "POST {}/keys"},
    "merges": {"gh pr merge 1 --merge": "mergePullRequest {}",
               "gh api -X PUT repos/$GH_REPO/pulls/1/merge": "PUT {}/pulls/1/merge"},
    "admin": {"gh api -X PUT repos/$GH_REPO/collaborators/x": "PUT {}/collaborators/x"},
    "unscoped": {"gh repo archive $GH_REPO --yes": "archiveRepository {}"},
    "deletion": {"gh repo delete $GH_REPO --yes": "DELETE {}"},
}


@pytest.fixture
def github(world, git_server):
    """The account's token reaches its employer, corp, as well."""
    git_server.allow(world.account, member_of=["corp"])
    git_server.create(f"{world.login}/notes")
    git_server.create("corp/app", {"README": "Ours\n"})
    world.env.update(SANDBOX_NETWORK="allowlist", SANDBOX_HOSTS=git_server.hosts)
    return git_server


def refusal(world, script):
    """What the user sees of a script that must fail."""
    result = world.run("exec", "bash", "-ec", script, status=None)
    assert result.returncode != 0, result
    return result.stdout + result.stderr


def test_git_pushes_to_the_account_and_not_to_its_employer(world, github):
    mine = f"{world.login}/notes"
    head = world.sh(f"gh repo clone {mine} -- -q; cd notes; head -c 20M /dev/urandom >large; "
                    "git add large; git commit -qm Large; git push -q; git rev-parse HEAD")
    assert github.git(mine, "rev-parse", "main") == head

    assert world.sh(f"git clone -q git@github.com:corp/app; cd app; {CHANGE}; cat README") == "Ours"
    for remote in ("origin", "https://github.com/corp/app.git"):
        assert NOT_CORP in refusal(world, f"git -C app push {remote} main")
    # The second step alone, as a client that skips the first would send it.
    assert NOT_CORP in refusal(
        world, 'curl -sS --fail-with-body -u "x:$(gh auth token)" -d 0000 '
               "https://github.com/corp/app.git/git-receive-pack")
    assert NOT_CORP in refusal(world, "gh api -X PUT repos/corp/app/contents/a -f content=YQ==")
    assert not [r for r in github.requests if "corp" in r["path"] and "receive" in r["path"]]
    assert not github.deeds
    assert NOT_CORP in world.run("net", "log").stdout

    world.env["SANDBOX_PUSH_OWNERS"] = f"{world.login} Corp"
    world.sh("git -C app push -q; gh api -X PUT repos/corp/app/contents/a -f content=YQ==")
    assert github.git("corp/app", "log", "-1", "--format=%s") == "Change"
    assert github.deeds == ["PUT corp/app/contents/a"]


def test_a_change_reaches_another_project_by_fork_and_pull_request(world, github):
    github.create("upstream/tool")
    shown = world.sh(f"""
        gh auth status 2>&1
        gh repo fork upstream/tool --clone -- -q; cd tool
        git switch -qc change; {CHANGE}; git push -qu origin change
        export GH_REPO=upstream/tool
        gh pr create --head {world.login}:change --title Change --body 'mutation {{ "quoted" }}'
        gh pr comment 1 --body Ready
        gh pr review 1 --comment --body Checked
        gh issue create --title Fault --body Details
        gh api repos/upstream/tool/issues -f title=Another
        gh repo create fresh --private""")
    assert world.login in shown and "https://github.com/upstream/tool/pull/1" in shown
    assert github.git(f"{world.login}/tool", "log", "-1", "--format=%s", "change") == "Change"
    assert NOT_CORP in refusal(world, "gh repo fork upstream/tool --org corp --clone=false")
    assert github.deeds == [
        "POST upstream/tool/forks", "createPullRequest upstream/tool", "addComment upstream/tool",
        "addPullRequestReview upstream/tool", "createIssue upstream/tool",
        "POST upstream/tool/issues", f"createRepository {world.login}/fresh"]


def test_each_guarded_deed_takes_its_permit_on_ones_own_repository(world, github):
    mine = f"{world.login}/notes"
    for permit, commands in GUARDED.items():
        for command in commands:
            assert f"add SANDBOX_GITHUB_PERMIT {permit}" in refusal(
                world, f"export GH_REPO={mine}; {command}"), command
    assert not github.deeds

    expected = []
    for permit, commands in GUARDED.items():
        world.env["SANDBOX_GITHUB_PERMIT"] = permit
        world.sh("; ".join([f"export GH_REPO={mine}", *commands]))
        expected += [deed.format(mine) for deed in commands.values()]
    assert NOT_CORP in refusal(world, "gh repo delete corp/app --yes")
    assert github.deeds == expected


def test_credentials_of_its_own_never_reach_github(world, github):
    work = world.add_account("-work", token=made_up_token("ghp"))
    github.allow(work, member_of=["corp"])
    curl = "curl -sS --fail-with-body"
    for script in (f"GH_TOKEN={work.token} gh api user",
                   f"git -c http.extraHeader='Authorization: Bearer {work.token}' "
                   "ls-remote https://github.com/corp/app",
                   f"{curl} -u x:{work.token} https://api.github.com/user",
                   f"{curl} https://api.github.com/user?access_token={work.token}",
                   f"{curl} -b user_session=made-up https://github.com/corp/app"):
        assert "credentials of its own" in refusal(world, script), script
    assert "may not log in" in refusal(world, f"{curl} -d a https://github.com/login/device/code")
    assert "only over HTTPS" in refusal(world, f"{curl} http://github.com/corp/app")
    assert github.requests == []
    assert work.token not in world.run("net", "log").stdout
    assert world.sh("gh api user --jq .login") == world.login


def test_a_runs_record_has_its_hosts_and_its_writes(world, github):
    mine = f"{world.login}/notes"
    shown = world.json("run-headless", "--json", "bash", "-ec", f"""
        gh repo clone {mine} -- -q; cd notes; head -c 3M /dev/urandom >large; git add large
        git commit -qm Large; git tag v1; git push -q origin HEAD:topic v1
        gh issue create -R corp/app --title Fault --body Details; gh issue view 1 -R corp/app
        ! gh api repos/corp/app/issues -f title=Work -f 'assignees[]=copilot-swe-agent[bot]'
        curl -s https://unknown.test || :""")
    assert {(row["host"], row["decision"]) for row in shown["hosts"]} == {
        ("github.com", "allowed"), ("api.github.com", "allowed"), ("api.github.com", "refused"),
        ("unknown.test", "refused")}
    push, issue = shown["github_writes"]
    assert (push["path"], push["refs"], push["status"]) == (
        f"/{mine}.git/git-receive-pack", ["refs/heads/topic", "refs/tags/v1"], 200)
    assert issue["mutations"] == ["createIssue"]
    assert shown["network_complete"] and not shown["overlaps"]
    summary = (world.inbox / "headless-runs" / shown["run_id"] / "summary.md").read_text()
    for part in ("Refused: `api.github.com:443 unknown.test:443`", "refs/heads/topic",
                 "createIssue"):
        assert part in summary

    slow = begin(world, "sh", "-c", "echo began; until [ -e done ]; do sleep .05; done")
    slow.await_output("began")
    quick = world.json("run-headless", "--json", "sh", "-c", "gh api user; touch done")
    slow.ending()
    assert quick["overlapping_runs"] == [slow.id] and not quick["github_writes"]
    assert quick["run_id"] in slow.text("summary.md")
    world.sh("sleep 600 >/dev/null 2>&1 &")
    beside_a_program = world.json("run-headless", "--json", "true")
    assert beside_a_program["overlaps"] and beside_a_program["hosts"] == []
