"""The Cloud Storage emulator and an S3 server, with clients that owe nothing to hushtally."""

import json
import os
import secrets
import sys
from contextlib import suppress

import pytest

from tests.support.servers import ENGINES, Process, free_port


class CloudStorage:
    def __init__(self, folder):
        from google.auth.credentials import AnonymousCredentials
        from google.cloud.storage import Client

        port = free_port()
        command = [sys.executable, "-m", "gcp_storage_emulator", "start", "--in-memory", "--quiet"]
        self.process = Process(folder, "storage", [*command, "--host=127.0.0.1", f"--port={port}"])
        self.process.wait_for_port(port)
        url = f"http://127.0.0.1:{port}"
        self.environment = {"STORAGE_EMULATOR_HOST": url, "NO_GCE_CHECK": "true"}
        self._client = Client("test", AnonymousCredentials(), client_options={"api_endpoint": url})

    def new_bucket(self):
        return "gs://" + self._client.create_bucket(f"b{secrets.token_hex(6)}").name

    def put(self, bucket, key, content):
        self._client.bucket(bucket[5:]).blob(key).upload_from_string(content)

    def content_types(self, bucket):
        return {each.name: each.content_type for each in self._client.list_blobs(bucket[5:])}


class S3:
    """SeaweedFS, which checks each request's signature against keys that are made up here."""

    def __init__(self, folder):
        import boto3

        key, secret, port = "test", secrets.token_hex(16), free_port()
        user = {"name": key, "actions": ["Admin", "Read", "Write", "List"]}
        user["credentials"] = [{"accessKey": key, "secretKey": secret}]
        (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
        command = [ENGINES / "seaweedfs/bin/weed", "server", "-dir=.", "-ip=127.0.0.1"]
        command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=500"]
        command += ["-volume.minFreeSpace=64MiB", "-s3", "-s3.config=s3.json", f"-s3.port={port}"]
        command += ["-s3.port.iceberg=0", f"-s3.port.grpc={free_port()}"]
        for part in ("master", "volume", "filer"):
            command += [f"-{part}.port={free_port()}", f"-{part}.port.grpc={free_port()}"]
        self.process = Process(folder, "seaweedfs", command).wait_for_port(port)
        self.url = f"http://127.0.0.1:{port}"
        self.environment = {
            "AWS_ENDPOINT_URL_S3": self.url,
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }
        with pytest.MonkeyPatch.context() as patch:
            for name, value in self.environment.items():
                patch.setenv(name, value)
            self._client = boto3.Session().client("s3")
        self.process.wait_until(self._takes_objects)

    def _takes_objects(self):
        with suppress(self._client.exceptions.ClientError):
            self.put(self.new_bucket(), "probe", b"probe" * 1000)
            return True
        return False

    def new_bucket(self):
        self._client.create_bucket(Bucket=(name := f"b{secrets.token_hex(6)}"))
        return f"s3://{name}"

    def keep_versions(self, bucket):
        settings = {"Status": "Enabled"}
        self._client.put_bucket_versioning(Bucket=bucket[5:], VersioningConfiguration=settings)

    def hide(self, bucket, key):
        self._client.delete_object(Bucket=bucket[5:], Key=key)

    def versions(self, bucket):
        """The key of each version and delete marker."""
        listed = self._client.list_object_versions(Bucket=bucket[5:])
        return [
            each["Key"] for kind in ("Versions", "DeleteMarkers") for each in listed.get(kind, ())
        ]

    def put(self, bucket, key, content):
        self._client.put_object(Bucket=bucket[5:], Key=key, Body=content)

    def content_types(self, bucket):
        listed = self._client.list_objects_v2(Bucket=bucket[5:]).get("Contents", ())
        return {
            each["Key"]: self._client.head_object(Bucket=bucket[5:], Key=each["Key"])["ContentType"]
            for each in listed
        }
