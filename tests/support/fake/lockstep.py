"""A clock for code with threads: time passes only while every one of them waits."""

import threading

from tests.support.clock import FakeClock

TICK = 0.25


class Lockstep(FakeClock):
    """The thread that makes it drives it. It waits for all threads that are started afterwards."""

    def __init__(self, on_tick):
        super().__init__()
        self._on_tick = on_tick
        self._outsiders = set(threading.enumerate())
        self._parked = {}
        self._lock = threading.Lock()
        self._has_ended = False

    def wait(self, signal, seconds):
        deadline = self.elapsed + seconds
        if isinstance(signal, threading.Event):
            self.park(lambda: signal.is_set() or self.elapsed >= deadline)
            return signal.is_set()
        # A condition may wake its waiters for no reason, so they look again at each tick.
        start = self.elapsed
        signal.release()
        try:
            self.park(lambda: self.elapsed > start)
        finally:
            signal.acquire()
        return False

    def park(self, until):
        me = threading.current_thread()
        if me is self._driver:
            self._settle()
            while not until():
                self.advance(TICK)
                self._on_tick()
                self._settle()
        elif not self._has_ended:
            woken = threading.Event()
            with self._lock:
                self._parked[me] = until, woken
            woken.wait()

    def end(self):
        """Lets the threads that were told to stop do so."""
        self._settle()
        self._has_ended = True
        for _, woken in self._parked.values():
            woken.set()

    def _settle(self):
        """Runs the threads that can go on, one at a time, until none can."""
        while True:
            running = [each for each in threading.enumerate() if each not in self._outsiders]
            with self._lock:
                running = [each for each in running if each not in self._parked]
                due = (
                    None if running else next((k for k, (until, _) in self._parked.items() if until()), None)
                )
                if due:
                    self._parked.pop(due)[1].set()
            if running:
                running[0].join(0.0001)
            elif not due:
                return
