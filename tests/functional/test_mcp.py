"""`sandbox mcp`, message by message. tests/agents has the real clients."""
import json
import signal

import pytest

from support.engine_proxy import EngineProxy
from support.mcp import STATELESS, Client
from support.records import STUBBORN
from support.repositories import make_repository
from support.scratch import Scratch, states
from support.wait import wait_until

pytestmark = pytest.mark.transport("engine")

TOOLS = ["create", "run", "wait", "read_file", "write_file", "diff", "fork", "list", "destroy"]


@pytest.fixture
def repo(world):
    return make_repository(world, "app")


def test_both_eras_start_with_no_engine_call_and_no_file(bare_world):
    world = bare_world
    with EngineProxy(world.engine, world.root / "e.sock") as proxy:
        world.env["DOCKER_HOST"] = proxy.host
        client = Client(world, world.home)
        for asked, given in (("2024-11-05",) * 2, ("2025-06-18",) * 2, ("2099-01", "2025-11-25")):
            reply = client.request("initialize", protocolVersion=asked, capabilities={})
            assert reply["result"]["protocolVersion"] == given
        client.send(method="notifications/initialized")
        assert client.request("ping")["result"] == {}
        old = client.request("tools/list")["result"]
        assert [tool["name"] for tool in old["tools"]] == TOOLS and list(old) == ["tools"]

        found = client.request("server/discover", _meta=STATELESS)["result"]
        new = client.request("tools/list", _meta=STATELESS)["result"]
        assert "2026-07-28" in found["supportedVersions"] and new["tools"] == old["tools"]
        for result in (found, new):
            assert (result["resultType"], result["cacheScope"]) == ("complete", "private")
        future = {**STATELESS, "io.modelcontextprotocol/protocolVersion": "2099-01-01"}
        error = client.request("tools/list", _meta=future)["error"]
        assert (error["code"], error["data"]["requested"]) == (-32022, "2099-01-01")
        assert client.request("server/discover")["error"]["code"] == -32602
        assert proxy.requests == [] and not world.state.exists()
        assert client.call("create", fails=True)["message"]
        client.close()


def test_bad_messages_get_an_error_and_end_nothing(bare_world):
    client = Client(bare_world, make_repository(bare_world, "app"))
    huge = {"name": "write_file", "arguments": {"id": "inner", "content": "x" * (9 << 20)}}
    for message, number, code in (
            (b"{", None, -32700), (b"\xff\0", None, -32700), (b"[" * 100000, None, -32700),
            (b"[]", None, -32600), (b"7", None, -32600), ({"id": 0}, 0, -32600),
            ({"id": {}, "method": "ping"}, None, -32600),
            ({"id": "é", "method": "nope"}, "é", -32601),
            ({"id": 1, "method": "tools/call", "params": {"name": "merge"}}, 1, -32602),
            ({"id": 1, "method": "tools/call", "params": []}, 1, -32602),
            ({"id": 5, "method": "tools/call", "params": huge}, 5, -32600),
            ({"method": "tools/call", "params": huge, "id": "last"}, "last", -32600),
            (b"x" * (20 << 20), None, -32600)):
        client.write(message + b"\n") if isinstance(message, bytes) else client.send(**message)
        reply = client.receive()
        assert (reply["id"], reply["error"]["code"]) == (number, code)
    client.write(b'\r\n\n{"jsonrpc":"2.0","id":9,"result":{}}\n')
    client.send(method="notifications/cancelled", params={"requestId": 99})
    for tool, arguments in (("run", {"id": "a"}), ("run", {"id": 1, "command": "x"}),
                            ("run", {"id": "a", "command": "a\0b"}), ("create", {"path": "/"}),
                            ("wait", {"run_id": "a", "offset": -1})):
        assert client.call(tool, fails=True, **arguments)["code"] == "usage"
    client.write(b'{"jsonrpc":"2.0","id":1,"method":"ping"}')
    client.close()
    assert client.receive()["result"] == {}


def test_an_agents_work_outlives_the_server(world, repo):
    client = Client(world, repo, "--label", "by=agent")
    box = client.call("create")["id"]
    text = "é\0" * 6000
    client.call("write_file", id=box, path="new dir/-a", content=text)
    pages = [client.call("read_file", id=box, path="new dir/-a")]
    while pages[-1]["next_offset"]:
        pages.append(client.call("read_file", id=box, path="new dir/-a",
                                 offset=pages[-1]["next_offset"]))
    assert "".join(page["content"] for page in pages) == text and len(pages) == 3
    assert client.call("read_file", id=box, path="no", fails=True)["code"] == "not_found"
    ran = client.call("run", id=box, command=r"echo hi >README; printf 'a\377'; cat; ls no; exit 3")
    assert (ran["exit_code"], ran["stdout"]) == (3, "a\ufffd") and "No such" in ran["stderr"]
    diff = client.call("diff", id=box)
    assert "+hi" in diff["patch"] and f"sandbox scratch merge {box}" in diff["review"]
    assert client.call("destroy", id=box, fails=True)["code"] == "unmerged_work"
    twin = client.call("fork", id=box)["id"]
    assert client.call("read_file", id=twin, path="README")["content"] == "hi\n"
    assert client.call("destroy", id=twin, discard=True)["work_saved"]
    assert str(world.root) not in json.dumps([ran, diff, client.call("list")])

    late = client.call("run", id=box, command="sleep 3; echo late | tee late", wait_seconds=0)
    assert late["outcome"] == "running"
    client.process.send_signal(signal.SIGKILL)
    client.process.wait()
    client = Client(world, repo)
    assert [row["id"] for row in client.call("list")["sandboxes"]] == [box]
    assert client.call("wait", run_id=late["run_id"])["stdout"] == "late\n"
    client.close()
    assert world.json("scratch", "list", "--json")[0]["labels"] == {"by": "agent"}
    world.run("scratch", "merge", box)
    assert (repo / "late").exists()


def test_long_output_has_both_ends_and_can_be_read_on(world, repo):
    client = Client(world, repo)
    whole = "".join(f"é{n}\n" for n in range(1, 8001))
    ran = client.call("run", id=client.call("create")["id"], command="seq -f é%g 8000")
    assert len(ran["stdout"]) < 5000 and ran["stdout"].endswith("é8000\n")
    text, page = whole.encode()[:ran["next_offset"]].decode(), ran
    assert ran["stdout"].startswith(text)
    while "next_offset" in page:
        page = client.call("wait", run_id=ran["run_id"], offset=page["next_offset"])
        text += page["stdout"]
    assert text == whole


def test_a_cancelled_call_ends_its_process_tree_and_gets_no_reply(world, repo):
    client = Client(world, repo)
    box = client.call("create")["id"]

    def sleepers():
        return int(client.call("run", id=box, command="pgrep -cxf 'sleep 771'")["stdout"])

    number = client.begin("tools/call", name="run",
                          arguments={"id": box, "command": STUBBORN.format(mark=771)})
    wait_until(lambda: sleepers() == 4, "the sleepers")
    client.send(method="notifications/cancelled", params={"requestId": number})
    wait_until(lambda: sleepers() == 0, "their end")

    client.begin("tools/call", name="run", _meta={"progressToken": "t"},
                 arguments={"id": box, "command": "sleep 771", "wait_seconds": 7})
    assert client.receive()["params"] == {"progressToken": "t", "progress": 1}
    while "result" not in (reply := client.receive()):
        pass
    run = reply["result"]["structuredContent"]["run_id"]
    assert client.call("wait", run_id=run, cancel=True)["outcome"] == "cancelled"
    assert client.call("run", id=box, command="sleep 9", timeout_seconds=1)["outcome"] == "timeout"


def test_it_touches_only_the_sandboxes_that_it_was_given(world, repo):
    persons = Scratch(world, repo, "--name", "mine")
    run = world.json("run-headless", "--json", "--in", "mine", "echo", "private")["run_id"]
    of_other_repo = Client(world, make_repository(world, "other"))
    foreign = of_other_repo.call("create")["id"]
    of_other_repo.close()
    neighbour = Client(world, repo)
    in_use = neighbour.call("create")["id"]

    client = Client(world, repo)
    assert client.call("list") == {"sandboxes": []}
    for box in (persons.id, "mine", foreign, in_use, in_use[:5], "../scratch"):
        for tool, more in (("run", {"command": "true"}), ("read_file", {"path": "README"}),
                           ("write_file", {"path": "x", "content": ""}), ("diff", {}),
                           ("fork", {}), ("destroy", {"discard": True})):
            assert client.call(tool, id=box, fails=True, **more)["code"] == "not_found"
    for name in (run, str(world.inbox / "headless-runs" / run)):
        assert client.call("wait", run_id=name, fails=True)["code"] == "not_found"
    assert len(states(world)) == 3

    given = Client(world, repo, "--in", "mine")
    assert given.call("wait", run_id=run)["stdout"] == "private\n"
    host_file = world.write(world.home / "secret", "secret")
    given.call("read_file", id="mine", path=str(host_file), fails=True)
    refused = given.call("run", id="mine", command="curl -s http://no.example/")
    assert refused["refused_hosts"] == ["no.example"]


def test_an_agent_cannot_change_the_ref_that_the_user_gave(world, repo):
    client = Client(world, repo, "--ref", "HEAD")
    assert "--ref" in str(client.call("create", fails=True, ref="other"))
    assert states(world) == {}
