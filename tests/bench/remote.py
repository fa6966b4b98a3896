"""A warm command on an engine that is reached over ssh, with a delay on the way."""
import queue
import socket
import socketserver
import threading
import time
from contextlib import suppress

from measuring import Row, medians
from support.far_machine import FarMachine
from support.repositories import make_repository
from support.scratch import Scratch

ROUND_TRIP_S = 0.02


def delay(source, sink):
    """Carries bytes one way, each half a round trip late."""
    on_the_way = queue.Queue()

    def deliver():
        with suppress(OSError):
            for due, data in iter(on_the_way.get, None):
                time.sleep(max(0, due - time.monotonic()))
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    sender = threading.Thread(target=deliver, daemon=True)
    sender.start()
    with suppress(OSError):
        while data := source.recv(1 << 16):
            on_the_way.put((time.monotonic() + ROUND_TRIP_S / 2, data))
    on_the_way.put(None)
    sender.join()


class Delayer(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), None)
        self.target = target
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, request, client_address):
        with socket.create_connection(self.target) as far:
            threading.Thread(target=delay, args=(far, request), daemon=True).start()
            delay(request, far)


def rows(bench):
    world = bench.world
    world.up()
    with FarMachine(world, bench.image) as far, Delayer((far.address, 22)) as slow:
        port = slow.server_address[1]
        far.known_hosts.write_text(far.known_hosts.read_text().replace(
            far.address, f"[127.0.0.1]:{port}"))
        world.env["DOCKER_HOST"] = f"ssh://root@127.0.0.1:{port}"
        box = Scratch(world, make_repository(world, "app"))
        for command in "exec", "run-headless":
            seconds, = medians(20, bench.ours(command, "--in", box.id, "true"))
            trips = seconds / ROUND_TRIP_S
            yield Row(f"Warm `{command} --in` over `ssh://`, 20 ms away",
                      f"{seconds * 1000:.1f} ms", ratio=f"{trips:.1f} round trips",
                      **({"target": "at most 3", "met": trips <= 3} if command == "exec" else {}))
        slow.shutdown()
