"""One fault, and the worlds that faults share."""
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from random import Random

from .subject import Subject

# What it costs to get from one state to another, in starts and stops of a container.
DISTANCE = {("up", "down"): 1, ("up", "stopped"): 1, ("down", "up"): 2, ("fresh", "up"): 2,
            ("down", "fresh"): 1, ("up", "fresh"): 2}
IDLE_MAX = 4


class Stock:
    """Worlds on one engine that no fault is using."""

    def __init__(self, engine, run, binary, image):
        self._make = lambda setup: Subject(engine, run, setup, binary, image)
        self._idle, self._lock = defaultdict(list), threading.Lock()
        self._made, self.is_stopped = [], False

    def take(self, setup, state):
        with self._lock:
            idle = self._idle[setup]
            idle.sort(key=lambda subject: subject.state_now != state and DISTANCE.get(
                (subject.state_now, state), 3))
            if idle:
                return idle.pop(0)
        self._made.append(subject := self._make(setup))
        subject.is_stopped = self.is_stopped
        return subject

    def interrupt(self):
        self.is_stopped = True
        for subject in self._made:
            subject.is_stopped = True
            subject.kill_commands()

    def give_back(self, subject):
        with self._lock:
            if len(self._idle[subject.setup]) < IDLE_MAX:
                return self._idle[subject.setup].append(subject)
        subject.__exit__()

    def close(self):
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(Subject.__exit__, sum(self._idle.values(), [])))


class Trial:
    """All its choices come from the seed, the kind and the index."""
    _known, _locks = {}, defaultdict(threading.Lock)

    def __init__(self, stock, seed, kind, index):
        self.stock, self.seed, self.kind, self.index = stock, seed, kind, index
        self.random = Random(f"{seed} {kind} {index}")
        self.setup, self.details, self.story, self.landed = None, [], "", False

    def __str__(self):
        setup = f" ({self.setup.network}, {self.setup.transport})" if self.setup else ""
        return f"{self.kind}:{self.index}{setup} {'; '.join(self.details)}"

    def describe(self, setup, detail):
        self.setup = setup
        self.details.append(detail)

    def land(self):
        """The harm was done. A fault that never lands is not counted."""
        self.landed = True

    def shuffled(self, items):
        """In the same order for every trial of this seed."""
        return Random(self.seed).sample(items, len(items))

    def once(self, key, compute):
        with self._locks[key]:
            if key not in self._known:
                self._known[key] = compute()
            return self._known[key]

    @staticmethod
    def in_parallel(function, items):
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(function, items))

    @contextmanager
    def borrow(self, setup, state):
        """A world that failed is not used again, so that one defect is one finding."""
        subject = self.stock.take(setup, state)
        try:
            subject.reach(state)
            yield subject
        except BaseException:
            self.story = subject.story()
            subject.__exit__()
            raise
        subject.tidy()
        self.stock.give_back(subject)
