"""A client of `sandbox mcp` that sends exactly what it is told to."""
import itertools
import json
import queue
import subprocess
import threading

from .wait import TIMEOUT

STATELESS = {"io.modelcontextprotocol/protocolVersion": "2026-07-28",
             "io.modelcontextprotocol/clientCapabilities": {}}


class Client:
    def __init__(self, world, folder, *arguments):
        self.process = world.spawn("mcp", *arguments, cwd=folder, stdin=subprocess.PIPE, text=False)
        self._messages = queue.Queue()
        self._ids = itertools.count()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        for line in self.process.stdout:
            self._messages.put(line)

    def write(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def send(self, **message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def receive(self):
        return json.loads(self._messages.get(timeout=2 * TIMEOUT).decode())

    def begin(self, method, **params):
        number = next(self._ids)
        self.send(id=number, method=method, params=params)
        return number

    def request(self, method, **params):
        number = self.begin(method, **params)
        reply = self.receive()
        assert reply["id"] == number, reply
        return reply

    def call(self, tool, fails=False, **arguments):
        result = self.request("tools/call", name=tool, arguments=arguments)["result"]
        assert result["isError"] == fails, result
        assert json.loads(result["content"][0]["text"]) == result["structuredContent"]
        return result["structuredContent"]["error"] if fails else result["structuredContent"]

    def close(self):
        self.process.stdin.close()
        assert self.process.wait(TIMEOUT) == 0
