"""In the git server's container: as much of api.github.com as gh needs for its commands.

A repository's node id is R_ and its name, and every repository has one pull request, number 1.
"""
import re
import shutil
from pathlib import Path

GIT = Path("/srv/git")
NOT_FOUND = 404, {"message": "Not Found"}
REPOSITORY = re.compile(r"/repos/([\w-]+/[\w.-]+)(/.*)?")
MUTATION = re.compile(r"mutation\b[^{]*\{\s*(?:\w+\s*:\s*)?(\w+)")
QUERY = re.compile(r"query\s+(\w+)")


class Api:
    """Answers one request. `deed` then says what it changed, if anything."""

    def __init__(self, login, owners):
        self.login = login
        self.owners = owners
        self.deed = None

    def answer(self, method, path, body):
        if not self.login:
            return 401, {"message": "Bad credentials"}
        if path == "/graphql":
            return 200, self.graphql(body["query"], body.get("variables") or {})
        if route := REPOSITORY.fullmatch(path):
            return self.in_repository(method, route[1], route[2] or "", body)
        if method != "GET":
            self.deed = f"{method} {path}"
            return 201, {}
        return (200, {"login": self.login}) if path in ("/", "/user") else NOT_FOUND

    def may_write(self, name):
        return name.partition("/")[0].lower() in self.owners

    def in_repository(self, method, name, rest, body):
        if not folder(name).is_dir():
            return NOT_FOUND
        if method == "GET":
            return read(name, rest)
        if not self.may_write(name) and not re.match("/(forks|issues|pulls)$", rest):
            return NOT_FOUND
        self.deed = f"{method} {name}{rest}"
        if rest == "/forks":
            fork = f"{body.get('organization') or self.login}/{name.partition('/')[2]}"
            shutil.copytree(folder(name), folder(fork))
            return 202, rest_repository(fork)
        if (method, rest) == ("DELETE", ""):
            shutil.rmtree(folder(name))
        if method == "DELETE" or rest.endswith("/dispatches"):
            return 204, None
        return 201, {"id": 1, "html_url": f"https://github.com/{name}{rest}/1", "upload_url":
                     f"https://uploads.github.com/repos/{name}/releases/1/assets{{?name,label}}",
                     "url": f"https://api.github.com/repos/{name}{rest}/1"}

    def graphql(self, document, variables):
        if "projectCards" in document:
            return {"errors": [{"message": "Projects (classic) is being deprecated"}]}
        if mutation := MUTATION.search(document):
            return self.mutate(mutation[1], variables.get("input", {}))
        operation = match[1] if (match := QUERY.search(document)) else "UserCurrent"
        name = f"{variables.get('owner')}/{variables.get('name') or variables.get('repo')}"
        viewer = {"login": self.login}
        if operation == "UserCurrent":
            return {"data": {"viewer": viewer}}
        if "__type(" in document:  # gh asks which fields this server has
            return {"data": {}}
        if operation == "RepositoryNetwork":
            asked = re.findall(r'(repo_\d+): repository\(owner: "(.*?)", name: "(.*?)"', document)
            return {"data": {"viewer": viewer, **{alias: self.repository(f"{owner}/{repository}")
                                                  for alias, owner, repository in asked}}}
        if not folder(name).is_dir():
            return {"errors": [{"type": "NOT_FOUND", "message": f"{operation}: no {name}"}]}
        return {"data": {"repository": {
            "PullRequestForBranch": {"pullRequests": {"nodes": []}},
            "PullRequestProjectItems": {"pullRequest": {"projectItems": {"nodes": []}}},
            "IssueProjectItems": {"issue": {"projectItems": {"nodes": []}}},
            "PullRequestByNumber": {"pullRequest": pull_request(name)},
            "IssueByNumber": {"hasIssuesEnabled": True, "issue": pull_request(name)},
        }.get(operation) or self.repository(name)}}

    def repository(self, name):
        owner, _, short = name.partition("/")
        return {"id": f"R_{name}", "name": short, "owner": {"login": owner},
                "hasIssuesEnabled": True, "defaultBranchRef": {"name": "main"},
                "viewerPermission": "WRITE" if self.may_write(name) else "READ"}

    def mutate(self, mutation, given):
        node = next((value for key, value in given.items() if key.endswith("Id")), "")
        name = node.partition("_")[2] or f"{self.login}/{given.get('name')}"
        self.deed = f"{mutation} {name}"
        url = f"https://github.com/{name}"
        return {"data": {mutation: {
            "createIssue": {"issue": {"url": f"{url}/issues/2"}},
            "createPullRequest": {"pullRequest": {"id": f"PR_{name}", "url": f"{url}/pull/1"}},
            "addComment": {"commentEdge": {"node": {"url": f"{url}/pull/1#issuecomment-1"}}},
            "createRepository": {"repository": {**self.repository(name), "url": url}},
        }.get(mutation, {})}}


def folder(name):
    return GIT / f"{name}.git"


def rest_repository(name):
    owner, _, short = name.partition("/")
    return {"node_id": f"R_{name}", "name": short, "full_name": name, "owner": {"login": owner},
            "default_branch": "main", "created_at": "2999-01-01T00:00:00Z"}


def pull_request(name):
    return {"id": f"PR_{name}", "number": 1, "title": "A change", "state": "OPEN",
            "url": f"https://github.com/{name}/pull/1", "mergeStateStatus": "CLEAN",
            "baseRefName": "main", "headRefName": "change"}


def read(name, rest):
    found = {
        "": rest_repository(name),
        "/actions/workflows/ci.yml": {"id": 7, "name": "CI", "state": "active",
                                      "path": ".github/workflows/ci.yml"},
        "/actions/secrets/public-key": {"key_id": "1", "key": "CQ" + "A" * 41 + "="},
    }.get(rest)
    return (200, found) if found else NOT_FOUND
