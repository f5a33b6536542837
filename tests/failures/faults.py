"""A real collector and stream, and the faults that can be done to them."""

import mmap
import os
import resource
import signal
import struct
import subprocess
import sys
import threading
import time

from tests.support.servers import free_port

LONGEST_JUMP_SECONDS = 2
# The clock's error, and the monotonic time at which it ends, come from a file that the test writes.
# The trial of a jump is scaled down, as the windows are.
_PRELUDE = """
import mmap, struct, sys, time
file = open(sys.argv[1], "r+b")
shared, true_time = mmap.mmap(file.fileno(), 16), time.time
def wrong_time():
    error, until = struct.unpack("dd", shared)
    return true_time() + (error if time.monotonic() < until else 0)
time.time = wrong_time
from hushtally.cli import main
main(sys.argv[2:])
"""


class Program:
    """One command, with a clock of its own. Its log is a pipe, which a full disk leaves alone."""

    def __init__(self, folder, *arguments):
        self._clock_path, self._arguments = folder / f"{arguments[0]}.clock", arguments
        self._clock_path.write_bytes(bytes(16))
        with self._clock_path.open("r+b") as file:
            self._clock = mmap.mmap(file.fileno(), 16)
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
        self._clock[:] = struct.pack("dd", error, time.monotonic() + LONGEST_JUMP_SECONDS)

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

    def _any_program(self):
        return self.random.choice([self.collector, self.stream])

    def kill(self):
        self._any_program().kill()

    def stall(self):
        return self._any_program().stall()

    def full_disk(self):
        return self._any_program().fill_disk()

    def clock_ahead(self):
        self._jump(+1)

    def clock_behind(self):
        self._jump(-1)

    def _jump(self, sign):
        error = sign * self.random.choice([10, 3600, 365 * 86400]) * self.random.uniform(1, 2)
        both = [self.collector, self.stream]
        for program in self.random.choice([both, both, both[:1], both[1:]]):
            program.shift_clock(error)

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
