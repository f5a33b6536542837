"""Real servers on loopback, each a child process with a log in its own folder."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from urllib.error import HTTPError

from tests.support.deployment import ROOT
from tests.support.direct_http import fetch
from tests.support.waiting import wait_for

ENGINES = ROOT / ".engines"
JAVA = ["java", "-XX:+UseSerialGC", "-Djava.net.preferIPv4Stack=true"]
OPENS = [
    f"--add-opens=java.base/{each}=ALL-UNNAMED" for each in ("java.lang", "java.util", "java.nio")
]


# Below the range from which the kernel serves other sockets, which could take a port first.
# Each of xdist's workers has its own, since a port looks free while its server restarts.
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_OWN = range(15_000 + _WORKER, 32_000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1")))
_PORTS = iter(secrets.SystemRandom().sample(_OWN, len(_OWN)))


def free_port():
    """Never the same one twice, since its server may not have started yet."""
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", next(_PORTS)))
            return probe.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Process:
    def __init__(self, folder, name, command, **options):
        self.log = Path(folder) / f"{name}.log"
        with self.log.open("ab") as log:
            self.child = subprocess.Popen(
                list(map(str, command)),
                stdout=log,
                stderr=log,
                cwd=folder,
                start_new_session=True,
                **options,
            )

    def wait_until(self, condition):
        def ready():
            assert self.child.poll() is None, self.log.read_text()[-3000:]
            return condition()

        wait_for(ready, self.log.stem)
        return self

    def wait_for_port(self, port):
        return self.wait_until(lambda: listening(port))

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.child.pid, signal.SIGKILL)
        self.child.wait()


class Postgres:
    def __init__(self):
        self.port, self.password = free_port(), f"secret-{secrets.token_hex(8)}"
        self._bin = max(Path("/usr/lib/postgresql").glob("*/bin"))
        # PostgreSQL refuses to run as root, and cannot enter pytest's private folders.
        self._as = {"user": "nobody"} if os.geteuid() == 0 else {}
        self._folder = Path(tempfile.mkdtemp(prefix="hushtally-postgres-"))
        (self._folder / "password").write_text(self.password)
        if self._as:
            shutil.chown(self._folder, "nobody")
        create = [
            "-D",
            "data",
            "-U",
            "hushtally",
            "-A",
            "scram-sha-256",
            "--pwfile=password",
            "-E",
            "UTF8",
            "-N",
        ]
        initdb = Process(self._folder, "initdb", [self._bin / "initdb", *create], **self._as)
        assert initdb.child.wait() == 0, initdb.log.read_text()
        self.start()

    def start(self):
        command = [
            self._bin / "postgres",
            "-D",
            "data",
            "-p",
            self.port,
            "-h",
            "127.0.0.1",
            "-k",
            "",
        ]
        self._server = Process(self._folder, "postgres", command, **self._as)
        ready = [self._bin / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(self.port)]
        self._server.wait_until(lambda: subprocess.call(ready) == 0)

    def crash(self):
        self._server.child.send_signal(signal.SIGQUIT)
        self._server.child.wait()

    def new_database(self):
        name = f"ledger_{secrets.token_hex(4)}"
        where = ["-h", "127.0.0.1", "-p", str(self.port), "-U", "hushtally"]
        environment = os.environ | {"PGPASSWORD": self.password}
        subprocess.run([self._bin / "createdb", *where, name], env=environment, check=True)
        return f"postgresql://hushtally@127.0.0.1:{self.port}/{name}"

    def stop(self):
        self.crash()
        shutil.rmtree(self._folder)


class Kafka:
    def __init__(self, folder):
        from confluent_kafka.admin import AdminClient

        port, controller = free_port(), free_port()
        self.address = f"127.0.0.1:{port}"
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@127.0.0.1:{controller}",
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://127.0.0.1:{controller}",
            "controller.listener.names": "CONTROLLER",
            "log.dirs": folder / "data",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "auto.create.topics.enable": "false",
        }
        (folder / "kafka.properties").write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
        java = [*JAVA, "-Xmx512m", "-cp", f"{ENGINES}/kafka/*"]
        formatting = ["kafka.tools.StorageTool", "format", "-t", "aHVzaHRhbGx5LXRlc3RzMQ"]
        formatter = Process(folder, "format", [*java, *formatting, "-c", "kafka.properties"])
        assert formatter.child.wait() == 0, formatter.log.read_text()
        self._broker = Process(folder, "kafka", [*java, "kafka.Kafka", "kafka.properties"])
        self._broker.wait_for_port(port)
        self._admin = AdminClient({"bootstrap.servers": self.address})
        self._broker.wait_until(lambda: self._admin.list_topics(timeout=60).brokers)

    def new_topic(self, timestamps="LogAppendTime", retention_ms=-1):
        from confluent_kafka.admin import NewTopic

        name = f"reports-{secrets.token_hex(4)}"
        topic = NewTopic(
            name, 2, 1, config={"message.timestamp.type": timestamps, "retention.ms": retention_ms}
        )
        self._admin.create_topics([topic])[name].result()
        self._broker.wait_until(lambda: self._serves(name))
        return name

    def add_third_partition(self, topic):
        from confluent_kafka.admin import NewPartitions

        self._admin.create_partitions([NewPartitions(topic, 3)])[topic].result()
        self._broker.wait_until(lambda: self._serves(topic, 3))

    def _serves(self, topic, partitions=2):
        """The controller confirms a topic before the broker leads its partitions."""
        from confluent_kafka import TopicPartition
        from confluent_kafka.admin import OffsetSpec

        self._admin.list_topics(topic, timeout=60)  # the client caches a topic's partitions
        ends = {TopicPartition(topic, each): OffsetSpec.latest() for each in range(partitions)}
        return not any(each.exception() for each in self._admin.list_offsets(ends).values())

    def delete_first_record(self, topic):
        from confluent_kafka import TopicPartition

        for deletion in self._admin.delete_records([TopicPartition(topic, 0, 1)]).values():
            deletion.result()

    def pause(self):
        """Its connections stay open and say nothing, as when a network fails."""
        self._broker.child.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self._broker.child.pid, os.WSTOPPED)

    def resume(self):
        self._broker.child.send_signal(signal.SIGCONT)

    def stop(self):
        self._broker.kill()


class Flink:
    """A job manager, a task manager with two slots, Beam's two services and a worker pool.

    The workers have a folder and an environment of their own, which alone holds the password.
    """

    def __init__(self, folder, worker_environment):
        self.folder, self._worker_environment = folder, worker_environment
        self._rest, self._job, self._expansion, self._pool = (free_port() for _ in range(4))
        settings = {
            "jobmanager.rpc.address": "127.0.0.1",
            "jobmanager.rpc.port": free_port(),
            "jobmanager.bind-host": "127.0.0.1",
            "taskmanager.bind-host": "127.0.0.1",
            "taskmanager.host": "127.0.0.1",
            "rest.address": "127.0.0.1",
            "rest.bind-address": "127.0.0.1",
            "rest.port": self._rest,
            "taskmanager.numberOfTaskSlots": 2,
            # The job server uploads the jars that lib already has, and one copy must win.
            "classloader.resolve-order": "parent-first",
            "heartbeat.interval": "2s",
            "execution.checkpointing.dir": (folder / "checkpoints").as_uri(),
            "io.tmp.dirs": folder,
            "metrics.fetcher.update-interval": "1s",
            # Flink's start-up scripts would work these out.
            "taskmanager.cpu.cores": 2,
            "taskmanager.memory.task.heap.size": "1g",
            "taskmanager.memory.task.off-heap.size": "256m",
            "taskmanager.memory.managed.size": "256m",
            "taskmanager.memory.network.min": "128m",
            "taskmanager.memory.network.max": "128m",
            "taskmanager.memory.jvm-overhead.min": "192m",
            "taskmanager.memory.jvm-overhead.max": "192m",
            "taskmanager.memory.framework.heap.size": "128m",
            "taskmanager.memory.framework.off-heap.size": "128m",
            "taskmanager.memory.jvm-metaspace.size": "256m",
        }
        (folder / "config.yaml").write_text("".join(f"{k}: {v}\n" for k, v in settings.items()))
        lib = ENGINES / "flink/pyflink/lib"
        # Every jar is on the cluster's class path already, so one small one stands for them.
        staged = next(lib.glob("beam-model-job-management-*.jar"))
        self._java = [*JAVA, *OPENS, "-Dlog4j2.level=INFO", "-cp", f"{lib}/*"]
        commands = {
            "jobmanager": [
                "org.apache.flink.runtime.entrypoint.StandaloneSessionClusterEntrypoint",
                *("--configDir", folder),
            ],
            "jobserver": [
                "org.apache.beam.runners.flink.FlinkJobServerDriver",
                f"--flink-master=127.0.0.1:{self._rest}",
                f"--artifacts-dir={folder}/artifacts",
                *("--job-host=127.0.0.1", f"--job-port={self._job}"),
                *("--artifact-port=0", "--expansion-port=0"),
            ],
            "expansion": [
                "org.apache.beam.sdk.expansion.service.ExpansionService",
                self._expansion,
                "--defaultEnvironmentType=EMBEDDED",
                "--experiments=use_deprecated_read",
                f"--filesToStage={staged}",
            ],
        }
        self._services = [
            Process(folder, name, self._java + each) for name, each in commands.items()
        ]
        self._start_workers()
        for service, port in zip(
            self._services, (self._rest, self._job, self._expansion), strict=True
        ):
            service.wait_for_port(port)
        self._task_manager.wait_until(self._has_both_slots)

    def _has_both_slots(self):
        try:
            return self.ask("overview")["slots-total"] == 2
        except HTTPError:  # the port opens before Flink has elected its leaders
            return False

    def _start_workers(self):
        manager = [
            "org.apache.flink.runtime.taskexecutor.TaskManagerRunner",
            "--configDir",
            self.folder,
        ]
        self._task_manager = Process(self.folder, "taskmanager", self._java + manager)
        pool = [sys.executable, "-m", "apache_beam.runners.worker.worker_pool_main"]
        self._workers = Process(
            self.folder,
            "workers",
            [*pool, f"--service_port={self._pool}"],
            env={"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin", "PYTHONPATH": str(ROOT)}
            | self._worker_environment,
        ).wait_for_port(self._pool)

    def kill_and_replace_workers(self):
        """As when a machine dies: the task manager and its Python workers at once."""
        self._task_manager.kill()
        self._workers.kill()
        self._start_workers()

    @property
    def options(self):
        return [
            "--runner=PortableRunner",
            f"--job_endpoint=127.0.0.1:{self._job}",
            "--environment_type=EXTERNAL",
            f"--environment_config=127.0.0.1:{self._pool}",
            "--parallelism=2",
        ]

    @property
    def expansion_service(self):
        return f"127.0.0.1:{self._expansion}"

    def ask(self, path, body=None, method=None):
        data = None if body is None else json.dumps(body).encode()
        url = f"http://127.0.0.1:{self._rest}/{path}"
        return json.loads(fetch(url, data, method))

    def active_jobs(self):
        ended = ("FINISHED", "CANCELED", "FAILED")
        return [job["id"] for job in self.ask("jobs")["jobs"] if job["status"] not in ended]

    def cancel_all(self):
        for job in self.active_jobs():
            self.ask(f"jobs/{job}?mode=cancel", {}, "PATCH")
        wait_for(lambda: not self.active_jobs(), "the jobs to end")

    def stop(self):
        for process in (self._workers, self._task_manager, *self._services):
            process.kill()
