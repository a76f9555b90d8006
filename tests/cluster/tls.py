"""HTTPS for every web server, with a certificate authority that nobody trusts by default."""

from pathlib import Path

from .plan import Plan
from .tools import java_home, require, run

STORE_PASSWORD = "only-for-tests"
# Python 3.13 and later refuse a chain that lacks key usages or key identifiers.
EXTENSIONS = """[req]
distinguished_name = name
[name]
[ca]
basicConstraints = critical,CA:TRUE
keyUsage = critical,keyCertSign,cRLSign
subjectKeyIdentifier = hash
[server]
basicConstraints = CA:FALSE
keyUsage = critical,digitalSignature,keyEncipherment
extendedKeyUsage = serverAuth
subjectAltName = DNS:localhost
authorityKeyIdentifier = keyid
"""


def ca_bundle(plan: Plan) -> Path:
    return _folder(plan) / "ca.pem"


def tls_settings(plan: Plan) -> dict[str, str]:
    settings = {"dfs.http.policy": "HTTPS_ONLY", "yarn.http.policy": "HTTPS_ONLY"}
    for store, file in (("server.keystore", "server"), ("server.truststore", "trust"), ("client.truststore", "trust")):
        settings[f"ssl.{store}.location"] = str(_folder(plan) / f"{file}.p12")
        settings[f"ssl.{store}.password"] = STORE_PASSWORD
        settings[f"ssl.{store}.type"] = "pkcs12"
    return settings | {"ssl.server.keystore.keypassword": STORE_PASSWORD}


def create_certificates(plan: Plan) -> None:
    folder, openssl = _folder(plan), require("openssl", "openssl")
    folder.mkdir()
    (folder / "openssl.cnf").write_text(EXTENSIONS)
    issue = "req -x509 -config openssl.cnf -newkey rsa:2048 -noenc -days 365"
    for arguments in (
        f"{issue} -extensions ca -subj /CN=submarine-py-test-ca -keyout ca.key -out ca.pem",
        f"{issue} -extensions server -subj /CN=localhost -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key",
        f"pkcs12 -export -in server.pem -inkey server.key -out server.p12 -passout pass:{STORE_PASSWORD}",
    ):
        run(openssl, *arguments.split(), cwd=folder)
    trust = f"-importcert -noprompt -file ca.pem -keystore trust.p12 -storetype pkcs12 -storepass {STORE_PASSWORD}"
    run(java_home() / "bin/keytool", *trust.split(), cwd=folder, timeout=120)


def _folder(plan: Plan) -> Path:
    return plan.folder / "tls"
