"""Which certificate authorities are trusted."""

import os
import ssl
from typing import Optional

# Debian's, Red Hat's, SUSE's and Alpine's.
_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)


def system_bundle() -> Optional[str]:
    """The machine's own, in which sites put their authority."""
    return next(filter(os.path.isfile, (os.environ.get("SSL_CERT_FILE", ""), *_BUNDLES)), None)


def allow_home_made(context: ssl.SSLContext) -> None:
    """Python 3.13 demands extensions that many sites' certificates lack. The chain and the name are still checked."""
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
