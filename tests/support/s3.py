"""An S3 server on loopback."""

import contextlib

import boto3
from moto.server import ThreadedMotoServer


@contextlib.contextmanager
def s3_server():
    """Yields a client of it, and the site's settings for it. It has the bucket `data`."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        s3 = boto3.client("s3", "us-east-1", endpoint_url=endpoint, aws_access_key_id="a", aws_secret_access_key="b")
        s3.create_bucket(Bucket="data")
        site = {"endpoint": endpoint, "endpoint.region": "us-east-1", "access.key": "a", "secret.key": "b"}
        yield s3, {f"fs.s3a.{key}": value for key, value in site.items()}
    finally:
        server.stop()
