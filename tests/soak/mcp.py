"""One call to an MCP server that may die before it answers."""
import json
import select
import subprocess

from .subject import HANG_LIMIT, Broken


def serve(subject, given=None):
    return subject.start("mcp", *(["--in", given] if given else []), "project",
                         stdin=subprocess.PIPE)


def begin(subject, tool, given=None, **arguments):
    process = serve(subject, given)
    ask(process, "tools/call", name=tool, arguments=arguments)
    return process


def ask(process, method, **params):
    print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}),
          file=process.stdin, flush=True)


def end(subject, process, limit=HANG_LIMIT):
    """The call's result. None if it failed or was not answered."""
    if not select.select([process.stdout], [], [], limit)[0]:
        raise Broken("hang", f"an MCP call took more than {limit} s")
    line = process.stdout.readline()
    subject.finish(process).notes += line
    result = json.loads(line)["result"] if line.endswith("\n") else {"isError": True}
    return None if result["isError"] else result["structuredContent"]


def must(subject, tool, given=None, **arguments):
    if (result := end(subject, begin(subject, tool, given, **arguments))) is None:
        raise Broken("next command", f"the MCP tool {tool} failed")
    return result
