"""What a Saboteur can do to an exchange. Each calls strike() at the moment that it does harm."""
import json
import time
from random import Random

from .saboteur import END_OF_HEAD

WRONG_SHAPES = [None, {}, "text", 7, [7], [{}], {"message": 7}]


def before(strike):
    return lambda exchange: strike()


def amid(strike, delay):
    """The server has the request, and goes on with it while the next command starts."""
    def trick(exchange):
        exchange.send()
        time.sleep(delay)
        strike()
    return trick


def after(strike):
    def trick(exchange):
        exchange.send()
        exchange.reply()
        strike()
    return trick


def _pass_part(exchange, fraction, usual_size):
    """Passes on that part of the reply, and returns the bytes that would have come next."""
    exchange.send()
    data = exchange.reply()
    left = int(fraction * (usual_size if exchange.is_stream else len(data)))
    while data and len(data) <= left:
        exchange.client.sendall(data)
        left -= len(data)
        data = exchange.receive()
    # A shared stream outlives its command, and the harm would then come to the checks' own.
    if exchange.disarmed.is_set():
        exchange.client.sendall(data)
        exchange.relay()
        return b""
    exchange.client.sendall(data[:left])
    return data[left:]


def cut(strike, fraction, usual_size):
    return lambda exchange: _pass_part(exchange, fraction, usual_size) and strike()


def stall(strike, fraction, usual_size):
    def trick(exchange):
        if _pass_part(exchange, fraction, usual_size):
            strike()
            exchange.hang()
    return trick


def noise(strike, fraction, usual_size, random):
    def trick(exchange):
        if data := _pass_part(exchange, fraction, usual_size):
            strike()
        while data:
            exchange.client.sendall(random.randbytes(len(data)))
            data = exchange.receive()
    return trick


def replace(strike, status, body):
    """The server acts, and its reply is well-formed HTTP with another body, or status too."""
    def trick(exchange):
        exchange.send()
        head = exchange.reply().partition(END_OF_HEAD)[0].split(b"\r\n")
        kept = [line for line in head[1:]
                if not line.lower().startswith((b"content-length", b"transfer-encoding"))]
        first = b"HTTP/1.1 %d -" % status if status else head[0]
        strike()
        exchange.client.sendall(
            b"\r\n".join([first, *kept, b"Content-Length: %d" % len(body), b"", body]))
    return trick


def garble(strike, fraction, usual_size, random):
    """Returns a description too."""
    shape = json.dumps(random.choice(WRONG_SHAPES))
    status, own_random = random.choice([500, 502, 503]), Random(random.random())
    return random.choice([
        (f"noise from {fraction:.0%} on", noise(strike, fraction, usual_size, own_random)),
        (f"the body {shape}", replace(strike, None, shape.encode())),
        (f"the body {shape}", replace(strike, None, shape.encode())),
        ("half an object", replace(strike, None, b'{"Id": "0123", "State": {"Runn')),
        (f"status {status}", replace(strike, status, b"<html>\x1b[2J\xff</html>")),
    ])
