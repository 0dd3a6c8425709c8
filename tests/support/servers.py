"""Real PostgreSQL and S3 servers on loopback, which a test may kill and start again.

`python tests/support/servers.py COMMAND...` runs a command with all four at hand.
"""

import json
import os
import random
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import botocore.session
from botocore.config import Config

HOST = "127.0.0.1"
REGION = "us-east-1"
PASSWORD = "sample-password"
# Garage takes only "GK" and 24 hex digits as an id, and 64 hex digits as a secret.
ACCESS_KEY = "GK" + "0" * 24
SECRET_KEY = "0123456789abcdef" * 4
KMS_KEY = "sample-key"

_NO_PROXY = ",".join(filter(None, [HOST, os.getenv("no_proxy") or os.getenv("NO_PROXY")]))
ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": ACCESS_KEY,
    "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
    "AWS_DEFAULT_REGION": REGION,
    "AWS_REGION": REGION,
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "NO_PROXY": _NO_PROXY,
    "no_proxy": _NO_PROXY,
}

_ports_given = set()


def free_port():
    # Below Linux's ephemeral range, or a client could take the port while its server is down.
    while True:
        port = random.SystemRandom().randrange(10_000, 32_768)
        with socket.socket() as trial, suppress(OSError):
            trial.bind((HOST, port))
            if port not in _ports_given:
                _ports_given.add(port)
                return port


def _client(service, endpoint, **config):
    session = botocore.session.Session()
    session.set_config_variable("config_file", os.devnull)
    session.set_config_variable("credentials_file", os.devnull)
    # The "auto" defaults mode would ask the instance metadata service for its region.
    config = Config(proxies={}, defaults_mode="legacy", **config)
    return session.create_client(
        service,
        REGION,
        endpoint_url=endpoint,
        aws_access_key_id=ACCESS_KEY,
        aws_secret_access_key=SECRET_KEY,
        config=config,
    )


def s3_client(endpoint, **config):
    return _client("s3", endpoint, **config)


def minio_user(endpoint, policy):
    """The environment of a user whom MinIO limits to an IAM policy."""
    granted = _client("sts", endpoint).assume_role(
        # MinIO ignores the role, but botocore demands one.
        RoleArn="arn:aws:iam::000000000000:role/sample",
        RoleSessionName="sample",
        Policy=json.dumps(policy),
    )["Credentials"]
    return ENVIRONMENT | {
        "AWS_ACCESS_KEY_ID": granted["AccessKeyId"],
        "AWS_SECRET_ACCESS_KEY": granted["SecretAccessKey"],
        "AWS_SESSION_TOKEN": granted["SessionToken"],
    }


class Server:
    program = None
    stop_signal = signal.SIGKILL

    def __init__(self, folder):
        self.folder = Path(folder).absolute() / type(self).__name__.lower()
        self.port = free_port()
        self._process = None
        self._created = False
        self._cleanup = ExitStack()
        # No inherited variable may turn on a listener, a proxy or a report.
        self._options = {"env": {"PATH": os.environ["PATH"]}, "stdin": subprocess.DEVNULL}

    @classmethod
    def installed(cls):
        return shutil.which(cls.program) is not None

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_):
        with self._cleanup:
            if self._running():
                self._process.send_signal(self.stop_signal)
                self._process.wait()

    def start(self):
        if self._running():
            return self
        if not self._created:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._create()
            self._created = True
        with (self.folder / "log").open("ab") as log:
            self._process = subprocess.Popen(self._command(), cwd=self.folder, stdout=log, stderr=log, **self._options)
        deadline = time.monotonic() + 90
        while not self._ready():
            if not self._running() or time.monotonic() > deadline:
                self.kill()
                said = (self.folder / "log").read_text(errors="replace")[-4000:]
                raise RuntimeError(f"{self.program} did not start:\n{said}")
            time.sleep(0.02)
        return self

    def kill(self):
        if self._running():
            self._process.kill()
            self._process.wait()

    def _running(self):
        return self._process is not None and self._process.poll() is None

    def _run(self, *command):
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, **self._options)
        if done.returncode:
            raise RuntimeError(f"{command[0]} failed:\n{done.stderr}")
        return done.stdout


def run_postgresql_tool(program, *arguments, input=None):
    """Run a client such as pg_dump, of the same version as the servers, and return its output."""
    command = [PostgreSQL._find(program) or program, *arguments]
    done = subprocess.run(command, input=input, capture_output=True)
    if done.returncode:
        raise RuntimeError(f"{program} failed:\n{done.stderr.decode()}")
    return done.stdout


def _children(parent):
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == parent:
                yield int(stat.parent.name)


class PostgreSQL(Server):
    program = "postgres"
    connections = 200
    # An immediate shutdown, which frees the shared memory that SIGKILL would leave behind.
    stop_signal = signal.SIGQUIT

    def __init__(self, folder, primary=None):
        super().__init__(folder)
        self.url = f"postgresql://postgres:{PASSWORD}@{HOST}:{self.port}/postgres"
        self._primary = primary

    @classmethod
    def installed(cls):
        return cls._find(cls.program) is not None

    @staticmethod
    def _find(program):
        # Debian keeps the server's programs off PATH.
        debian = Path("/usr/lib/postgresql").glob(f"*/bin/{program}")
        newest = max(debian, key=lambda path: float(path.parts[-3]), default=None)
        return newest or shutil.which(program)

    def promote(self):
        """Make a standby take writes, as a failover does."""
        self._run(self._find("pg_ctl"), "promote", "--pgdata=data", "--wait")

    def standby(self):
        """A started hot standby, which stops with this server at the latest."""
        standby = PostgreSQL(self.folder / f"standby-{free_port()}", primary=self)
        return self._cleanup.enter_context(standby)

    def kill(self):
        if not self._running():
            return
        # Each backend has a process group of its own. A stopped postmaster neither forks nor
        # reaps, so the list of its children is complete and their ids cannot be reused.
        pid = self._process.pid
        os.kill(pid, signal.SIGSTOP)
        os.waitid(os.P_PID, pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        backends = [os.pidfd_open(child) for child in _children(pid)]
        for backend in backends:
            signal.pidfd_send_signal(backend, signal.SIGKILL)
        super().kill()
        # PostgreSQL will not start while an old backend holds its shared memory.
        for backend in backends:
            exited = select.poll()
            exited.register(backend, select.POLLIN)
            exited.poll()
            os.close(backend)

    def _create(self):
        if os.geteuid() == 0:
            # PostgreSQL refuses root, and its own user cannot enter pytest's folders.
            self.folder = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()))
            shutil.chown(self.folder, "postgres", "postgres")
            self._options |= {"user": "postgres", "group": "postgres", "extra_groups": []}
        common = ["--pgdata=data", "--no-sync"]
        if self._primary:
            flags = [f"--dbname={self._primary.url}", "--write-recovery-conf", "--checkpoint=fast"]
            self._run(self._find("pg_basebackup"), *common, *flags)
        else:
            password = self.folder / "password"
            password.write_text(PASSWORD)
            password.chmod(0o644)
            flags = ["--username=postgres", "--auth=scram-sha-256", "--pwfile=password"]
            self._run(self._find("initdb"), *common, *flags, "--encoding=UTF8", "--no-locale")

    def _command(self):
        return [
            self._find("postgres"),
            *("-D", "data"),
            f"--port={self.port}",
            f"--listen_addresses={HOST}",
            "--unix_socket_directories=",
            "--fsync=on",
            f"--max_connections={self.connections}",
            # The default would leave files in /dev/shm after a kill.
            "--dynamic_shared_memory_type=mmap",
        ]

    def _ready(self):
        # What pg_ctl waits for: see LOCK_FILE_LINE_PM_STATUS in PostgreSQL's pidfile.h.
        with suppress(FileNotFoundError):
            lines = (self.folder / "data/postmaster.pid").read_text().splitlines()
            return lines[:1] == [str(self._process.pid)] and lines[-1].strip() == "ready"
        return False


def _status(port, target):
    connection = HTTPConnection(HOST, port, timeout=5)
    with closing(connection), suppress(OSError, HTTPException):
        connection.request("GET", target)
        return connection.getresponse().status
    return None


class S3Server(Server):
    @property
    def endpoint(self):
        return f"http://{HOST}:{self.port}"


class MinIO(S3Server):
    program = "minio"

    def _create(self):
        self._options["env"] |= {
            "HOME": str(self.folder),
            "MINIO_ROOT_USER": ACCESS_KEY,
            "MINIO_ROOT_PASSWORD": SECRET_KEY,
            # One built-in key, so that a bucket can have SSE-KMS.
            "MINIO_KMS_SECRET_KEY": f"{KMS_KEY}:{'A' * 43}=",
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        }

    def _command(self):
        # MinIO adds a listener on ::1, the other loopback address, to the one that it is given.
        return ["minio", "server", "--quiet", f"--address={HOST}:{self.port}", "data"]

    def _ready(self):
        # Unlike /minio/health/ready, this asks whether the drives can take a write.
        return _status(self.port, "/minio/health/cluster") == 200


class Garage(S3Server):
    program = "garage"

    def _create(self):
        self._has_user = False
        rpc = f"{HOST}:{free_port()}"
        self._options["env"]["GARAGE_CONFIG_FILE"] = "garage.toml"
        (self.folder / "garage.toml").write_text(f"""
            metadata_dir = "meta"
            data_dir = "data"
            db_engine = "sqlite"
            replication_factor = 1
            rpc_bind_addr = "{rpc}"
            rpc_public_addr = "{rpc}"
            rpc_secret = "{SECRET_KEY}"
            [s3_api]
            s3_region = "{REGION}"
            api_bind_addr = "{HOST}:{self.port}"
        """)

    def _command(self):
        return ["garage", "server"]

    def _ready(self):
        if _status(self.port, "/") is None:
            return False
        if not self._has_user:
            node = self._run("garage", "node", "id", "--quiet").partition("@")[0]
            self._run("garage", "layout", "assign", "--zone=sample", "--capacity=1G", node)
            self._run("garage", "layout", "apply", "--version=1")
            self._run("garage", "key", "import", "--yes", ACCESS_KEY, SECRET_KEY)
            self._run("garage", "key", "allow", "--create-bucket", ACCESS_KEY)
            self._has_user = True
        return True


class SeaweedFS(S3Server):
    program = "weed"

    def _create(self):
        parts = ["master.port", "volume.port", "filer.port"]
        self._ports = {part + kind: free_port() for part in parts for kind in ("", ".grpc")}
        self._ports |= {"s3.port": self.port, "s3.port.grpc": free_port(), "s3.port.iceberg": 0}
        # Each bucket would otherwise take seven volumes.
        self._options["env"]["WEED_MASTER_VOLUME_GROWTH_COPY_1"] = "1"
        user = {
            "name": "sample",
            "credentials": [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}],
            "actions": ["Admin", "Read", "Write", "List", "Tagging"],
        }
        (self.folder / "s3.json").write_text(json.dumps({"identities": [user]}))

    def _command(self):
        return [
            *("weed", "server", "-dir=.", f"-ip={HOST}", f"-ip.bind={HOST}"),
            *("-master.telemetry=false", "-master.peers=none"),
            *("-master.volumeSizeLimitMB=64", "-volume.max=200"),
            *("-filer", "-filer.localSocket=filer.sock"),
            *("-s3", "-s3.localSocket=s3.sock", "-s3.config=s3.json"),
            *(f"-{flag}={port}" for flag, port in self._ports.items()),
        ]

    def _ready(self):
        # The gateway answers before a volume server has joined to take the bytes.
        return _status(self.port, "/status") == 200 and _status(self._ports["master.port"], "/dir/assign") == 200


def main(command):
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        servers = [kind(folder) for kind in (PostgreSQL, MinIO, Garage, SeaweedFS)]
        with ThreadPoolExecutor() as pool:
            postgresql, minio, garage, seaweedfs = pool.map(stack.enter_context, servers)
        inherited = {name: value for name, value in os.environ.items() if name[:4] != "AWS_"}
        addresses = {
            "TEST_POSTGRESQL_URL": postgresql.url,
            "TEST_S3_ENDPOINT": minio.endpoint,
            "TEST_GARAGE_ENDPOINT": garage.endpoint,
            "TEST_SEAWEEDFS_ENDPOINT": seaweedfs.endpoint,
        }
        code = subprocess.call(command, env=inherited | ENVIRONMENT | addresses)
        return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if sys.argv[1:] else __doc__)
