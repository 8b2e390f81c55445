"""An S3 server on loopback, fresh buckets in it, and a proxy that makes a bucket fail.

The server is moto's, or SeaweedFS if PCX_TEST_WEED names its `weed` program. The fixtures are
`s3_server`, `bucket` and `faulty_bucket`. A test that uses one has the marker `s3`.
"""

import os
import select
import socket
import socketserver
import subprocess
import sys
import threading
import uuid
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from pcx_worker.files import store
from support.ports import free_port
from support.worker import wait_for

ACCESS_KEY = "pcx-test-key"
SECRET_KEY = "pcx-test-secret"
REGION = "us-east-1"
_WEED_PORTS = ("s3", "master", "volume", "filer")


@dataclass(frozen=True)
class Bucket:
    """A bucket at `endpoint`. Its own methods go straight to the server, past any proxy."""

    name: str
    endpoint: str
    client: Any
    proxy: "Proxy | None" = None

    @property
    def environment(self):
        """The variables that point an S3 client at this bucket's server, and at nothing else."""
        return {
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_REGION": REGION,
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ALLOW_HTTP": "true",
        }

    @property
    def settings(self):
        """PocketBase's `settings.s3` for this bucket."""
        return {
            "enabled": True,
            "bucket": self.name,
            "region": REGION,
            "endpoint": self.endpoint,
            "accessKey": ACCESS_KEY,
            "secret": SECRET_KEY,
            "forcePathStyle": True,
        }

    @property
    def address(self):
        """The bucket as the worker's file store takes it."""
        return store.Bucket(self.name, REGION, self.endpoint, ACCESS_KEY, SECRET_KEY, True)

    def keys(self, prefix=""):
        pages = self.client.get_paginator("list_objects_v2").paginate(
            Bucket=self.name, Prefix=prefix
        )
        return sorted(found["Key"] for page in pages for found in page.get("Contents", []))

    def read(self, key):
        with self.client.get_object(Bucket=self.name, Key=key)["Body"] as body:
            return body.read()

    def head(self, key):
        return self.client.head_object(Bucket=self.name, Key=key)

    def write(self, key, content):
        self.client.put_object(Bucket=self.name, Key=key, Body=content)

    def lose(self, key):
        self.client.delete_object(Bucket=self.name, Key=key)


@dataclass(frozen=True)
class S3Server:
    endpoint: str
    client: Any

    def new_bucket(self):
        name = f"pcx-{uuid.uuid4().hex[:12]}"
        self.client.create_bucket(Bucket=name)
        bucket = Bucket(name, self.endpoint, self.client)
        # SeaweedFS makes a volume at a bucket's first write, which can outlast pcx's timeout.
        bucket.write("ready", b"ready")
        bucket.lose("ready")
        return bucket


@contextmanager
def serving_s3(folder):
    """Runs the S3 server, with its data and log in `folder`."""
    import boto3
    from botocore.config import Config

    ports = [free_port() for _ in range(2 * len(_WEED_PORTS))]
    endpoint = f"http://127.0.0.1:{ports[0]}"
    environment = {
        "PATH": os.environ["PATH"],
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_EC2_METADATA_DISABLED": "true",
        "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1",  # one volume for each bucket, not seven
    }
    if weed := os.environ.get("PCX_TEST_WEED"):
        command = _weed_command(weed, folder, ports)
    else:
        command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(ports[0])]
    client = boto3.client(
        "s3",
        endpoint_url=endpoint,
        aws_access_key_id=ACCESS_KEY,
        aws_secret_access_key=SECRET_KEY,
        region_name=REGION,
        config=Config(defaults_mode="legacy", proxies={}, s3={"addressing_style": "path"}),
    )
    log = folder / "server.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=output, stderr=output
        )

    def listening():
        assert process.poll() is None, "the S3 server has ended"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", ports[0])) == 0

    try:
        wait_for(listening, "the S3 server to listen", 90)
        server = S3Server(endpoint, client)
        server.new_bucket()
        yield server
    except Exception as error:
        error.add_note(f"The S3 server's log ends:\n{log.read_text()[-4000:]}")
        raise
    finally:
        client.close()
        process.kill()
        process.wait()


def _weed_command(weed, folder, ports):
    names = [f"{name}.port{kind}" for kind in ("", ".grpc") for name in _WEED_PORTS]
    return [
        weed,
        "server",
        f"-dir={folder}",
        "-s3",
        "-ip=127.0.0.1",  # Both are needed: the default is not loopback.
        "-ip.bind=127.0.0.1",
        "-master.telemetry=false",
        "-s3.port.iceberg=0",
        "-s3.localSocket=s3.sock",
        "-filer.localSocket=filer.sock",
        "-volume.max=1000",
        "-volume.minFreeSpace=0",
        *(f"-{name}={port}" for name, port in zip(names, ports, strict=True)),
    ]


class Proxy(socketserver.ThreadingTCPServer):
    """Passes bytes to the S3 server until told to fail. Open connections fail too."""

    request_queue_size = 128

    def __init__(self, upstream_port):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.upstream_port = upstream_port
        self.mode = "pass"
        self.last_words = None
        self.failed = 0
        """How many requests it has refused, dropped or left hanging."""

    def refuse(self):
        """Answers 403 AccessDenied, which clients do not retry."""
        self.mode = "refuse"

    def refuse_after(self, words):
        """Passes on the next request that holds these bytes, loses its answer, and then refuses."""
        self.last_words = words

    def drop(self):
        """Closes each connection unanswered, as a server that is down does."""
        self.mode = "drop"

    def hang(self):
        """Answers nothing, and closes the waiting connections when the mode changes."""
        self.mode = "hang"

    def mend(self):
        self.mode = "pass"


_DENIED = b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"
_REFUSAL = b"HTTP/1.1 403 Forbidden\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s"


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        address = ("127.0.0.1", self.server.upstream_port)
        with suppress(OSError), socket.create_connection(address) as upstream:
            while self.server.mode != "closed":
                for source in select.select([self.request, upstream], [], [], 0.1)[0]:
                    if not (data := source.recv(1 << 16)):
                        return
                    if source is upstream:
                        self.request.sendall(data)
                    elif self.server.mode == "pass":
                        upstream.sendall(data)
                        if (words := self.server.last_words) and words in data:
                            self.server.mode, self.server.last_words = "refuse", None
                            upstream.recv(1)
                            return
                    else:
                        self._fail(self.server.mode)
                        return

    def _fail(self, mode):
        self.server.failed += 1
        if mode == "refuse":
            self.request.sendall(_REFUSAL % (len(_DENIED), _DENIED))
        # It reads on, or the client would meet a reset while it still sends its body.
        while mode in ("refuse", "hang") and self.server.mode == mode:
            if select.select([self.request], [], [], 0.1)[0] and not self.request.recv(1 << 16):
                return


@contextmanager
def behind_proxy(bucket):
    """Gives the same bucket with a `Proxy` as its endpoint."""
    with Proxy(int(bucket.endpoint.rpartition(":")[2])) as proxy:
        thread = threading.Thread(target=proxy.serve_forever, args=(0.05,))
        thread.start()
        try:
            endpoint = f"http://127.0.0.1:{proxy.server_address[1]}"
            yield replace(bucket, endpoint=endpoint, proxy=proxy)
        finally:
            proxy.mode = "closed"
            proxy.shutdown()
            thread.join()
