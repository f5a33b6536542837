"""A real collector and stream, and the faults that can be done to them."""

import mmap
import os
import resource
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
from collections import deque
from contextlib import suppress

from tests.support.servers import free_port
from tests.support.waiting import wait_for

HELD = "releases are held"
OUTAGE_SECONDS, OVERLOAD_SECONDS, OPEN_FILES = 10, 4, 256
# The clock's error comes from a file that the test writes.
_PRELUDE = f"""
import mmap, resource, struct, sys, time
file = open(sys.argv[1], "r+b")
shared, true_time = mmap.mmap(file.fileno(), 8), time.time
time.time = lambda: true_time() + struct.unpack("d", shared)[0]
resource.setrlimit(resource.RLIMIT_NOFILE, ({OPEN_FILES}, {OPEN_FILES}))
from hushtally.cli import main
main(sys.argv[2:])
"""


class Program:
    """One command, with a clock of its own. Its log is a pipe, which a full disk leaves alone."""

    def __init__(self, folder, *arguments):
        self._clock_path, self._arguments = folder / f"{arguments[0]}.clock", arguments
        self._clock_path.write_bytes(bytes(8))
        with self._clock_path.open("r+b") as file:
            self._clock = mmap.mmap(file.fileno(), 8)
        self.child, self.log = None, []

    def start_if_dead(self):
        if self.child is None or self.child.poll() is not None:
            command = [sys.executable, "-c", _PRELUDE, self._clock_path, *self._arguments]
            self.child = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
            self._logged_before_start = len(self.log)
            threading.Thread(target=self._read, args=[self.child.stderr], daemon=True).start()

    def has_said(self, text):
        return any(text in line for line in self.log[self._logged_before_start :])

    def _read(self, lines):
        with lines:
            for line in lines:
                self.log.append(line)

    def kill(self):
        self.child.kill()
        self.child.wait()

    def stall(self):
        self.child.send_signal(signal.SIGSTOP)
        return lambda: self.child.send_signal(signal.SIGCONT)

    def shift_clock(self, error):
        self._clock[:] = struct.pack("d", error)

    def fill_disk(self):
        self._limit_files(0)
        return lambda: self._limit_files(resource.RLIM_INFINITY)

    def _limit_files(self, size):
        if self.child.poll() is None:
            resource.prlimit(self.child.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


class Deployment:
    """Each fault returns what undoes it, or None. One that cannot be done now returns False."""

    def __init__(self, config_path, random):
        self.folder, self.random, self.port = config_path.parent, random, free_port()
        self.incoming = self.folder / "in"
        self.incoming.mkdir()
        self.collector = Program(
            self.folder, "collect", config_path, "--to", self.incoming, "--port", str(self.port)
        )
        self.stream = Program(self.folder, "stream", config_path, self.incoming)
        self._harmed = set()

    def start_what_died(self):
        if self.incoming.exists():  # or the collector would rightly start a new folder
            self.collector.start_if_dead()
        if (self.incoming / "COMPLETE").exists():
            self.stream.start_if_dead()

    @property
    def is_running(self):
        return self.collector.has_said("listening") and self.stream.has_said("following")

    def _any_program(self):
        return self.random.choice([self.collector, self.stream])

    def kill(self):
        self._any_program().kill()

    def stall(self):
        return self._any_program().stall()

    def full_disk(self):
        return self._any_program().fill_disk()

    def outage(self):
        end = self.random.choice([self.collector.kill, self.collector.stall])()
        time.sleep(OUTAGE_SECONDS)
        return end

    def idle_connections(self):
        idle = [each for _ in range(OPEN_FILES + 50) for each in self._connect(b"")]
        return (lambda: [each.close() for each in idle]) if idle else False

    def overload(self):
        """Stalled uploads come so fast that they push out new connections."""
        upload = b"POST /v1/reports HTTP/1.1\r\nHost: x\r\nContent-Length: 99\r\n\r\nx"
        uploads, end = deque(self._connect(upload)), time.monotonic() + OVERLOAD_SECONDS
        if not uploads:
            return False
        while time.monotonic() < end:
            time.sleep(0.001)
            uploads.extend(self._connect(upload))
            if len(uploads) > OPEN_FILES:
                uploads.popleft().close()
        return lambda: [each.close() for each in uploads]

    def _connect(self, request):
        connection = socket.socket()
        connection.settimeout(0.02)
        with suppress(OSError):
            connection.connect(("127.0.0.1", self.port))
            connection.sendall(request)
            return [connection]
        connection.close()
        return []

    def clock_ahead(self):
        return self._jump(+1)

    def clock_behind(self):
        return self._jump(-1)

    def _jump(self, sign):
        """Both programs must be running: a jump that none has seen is a gap at the next start."""
        error = sign * self.random.choice([3600, 86400, 365 * 86400]) * self.random.uniform(1, 2)
        both = [self.collector, self.stream]
        seen = {each: len(each.log) for each in self.random.choice([both, both[:1], both[1:]])}
        for program in seen:
            program.shift_clock(error)
        wait_for(lambda: all(HELD in "".join(each.log[seen[each] :]) for each in seen), "the hold")
        return lambda: [program.shift_clock(0) for program in seen]

    def moved_folder(self):
        # A collector that is still starting would make a new folder.
        if not (self.incoming.exists() and self.collector.has_said("listening")):
            return False
        away = self.incoming.rename(self.folder / "away")
        return lambda: away.rename(self.incoming)

    def moved_file(self):
        return self._harm_newest_file(lambda path: path.rename(self.folder / path.name))

    def deleted_file(self):
        return self._harm_newest_file(lambda path: path.unlink())

    def cut_file(self):
        def cut(path):
            size = path.stat().st_size
            first_record = int.from_bytes(path.read_bytes()[:8], "little") + 16
            ends = [0, self.random.randrange(size), first_record % size]
            os.truncate(path, self.random.choice(ends))

        return self._harm_newest_file(cut)

    def _harm_newest_file(self, harm):
        files = [each for each in self.incoming.glob("*.tfrecord") if each not in self._harmed]
        if not files:
            return False
        path = max(files, key=lambda each: each.stat().st_mtime)
        content = path.read_bytes()
        harm(path)
        self._harmed.add(path)

        def restore():
            (self.folder / "restored").write_bytes(content)
            (self.folder / "restored").replace(path)
            self._harmed.remove(path)

        return restore
