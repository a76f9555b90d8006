"""An MIT Kerberos realm whose database, keytabs and tickets are all in the cluster's folder."""

import os
import secrets
import tempfile
from pathlib import Path

from ..errors import ClusterError
from ..plan import SUPERUSER, USERS, Plan
from ..processes import Background
from ..tools import require, run

REALM = "SUBMARINE.TEST"
SERVICE_USERS = ("hdfs", "yarn", "HTTP")
ALL_USERS = (*USERS, SUPERUSER, *SERVICE_USERS)
PACKAGES = {
    "krb5kdc": "krb5-kdc",
    "kdb5_util": "krb5-kdc",
    "kadmin.local": "krb5-admin-server",
    "kinit": "krb5-user",
    "curl": "curl",
}


def check_kerberos_requirements() -> None:
    for program in PACKAGES:
        _tool(program)


class Realm:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.folder = Path(plan.variation.realm_of or plan.folder, "kerberos")
        self.config = self.folder / "krb5.conf"
        self.cookie_secret = self.folder / "cookie-secret"
        self._environment = {"KRB5_CONFIG": str(self.config), "KRB5_KDC_PROFILE": str(self.folder / "kdc.conf")}

    def create(self) -> None:
        self.folder.mkdir(mode=0o700)
        self._write_settings()
        self.cookie_secret.write_text(secrets.token_hex())
        run(_tool("kdb5_util"), "create", "-s", "-r", REALM, "-P", secrets.token_hex(), env=self._environment)
        script = "".join(
            f"addprinc -randkey {self.principal(user)}\nktadd -k {self.keytab(user)} {self.principal(user)}\n"
            for user in ALL_USERS
        )
        run(_tool("kadmin.local"), "-r", REALM, "-p", "admin", input=script, env=self._environment)

    def launch(self, kdc: Background) -> None:
        kdc.start([_tool("krb5kdc"), "-n", "-r", REALM], self._environment)

    def principal(self, user: str) -> str:
        return f"{_known(user)}/{self._plan.host}@{REALM}" if user in SERVICE_USERS else f"{_known(user)}@{REALM}"

    def keytab(self, user: str) -> Path:
        return self.folder / f"{_known(user)}.keytab"

    def kinit(self, user: str, cache: Path, lifetime: str) -> None:
        login = ["-k", "-t", self.keytab(user), self.principal(user)]
        run(_tool("kinit"), "-l", lifetime, "-c", f"FILE:{cache}", *login, env=self._environment)

    def ticket_environment(self, user: str) -> dict[str, str]:
        cache = self.folder / f"{_known(user)}.ccache"
        # Renamed into place, since an earlier caller may be reading the cache.
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            self.kinit(user, Path(scratch, "ccache"), "24h")
            os.replace(Path(scratch, "ccache"), cache)
        return {"KRB5_CONFIG": str(self.config), "KRB5CCNAME": f"FILE:{cache}"}

    def keytab_environment(self, user: str) -> dict[str, str]:
        """With this, a GSSAPI program fetches a ticket by itself."""
        return {"KRB5_CONFIG": str(self.config), "KRB5_CLIENT_KTNAME": str(self.keytab(user)), "KRB5CCNAME": "MEMORY:"}

    def _write_settings(self) -> None:
        address = f"127.0.0.1:{self._plan.ports['kdc']}"
        self.config.write_text(f"""[libdefaults]
  default_realm = {REALM}
  dns_lookup_kdc = false
  dns_lookup_realm = false
  dns_uri_lookup = false
  dns_canonicalize_hostname = false
  qualify_shortname = ""
  rdns = false
  udp_preference_limit = 1
[realms]
  {REALM} = {{
    kdc = {address}
  }}
[domain_realm]
  {self._plan.host} = {REALM}
""")
        (self.folder / "kdc.conf").write_text(f"""[kdcdefaults]
  kdc_listen = {address}
  kdc_tcp_listen = {address}
[realms]
  {REALM} = {{
    database_name = {self.folder}/database
    key_stash_file = {self.folder}/stash
    acl_file = {self.folder}/kadm5.acl
    max_life = 24h
  }}
[logging]
  default = STDERR
""")


def _known(user: str) -> str:
    if user not in ALL_USERS:
        raise ClusterError(f"The realm has no user {user!r}. Choose from {', '.join(ALL_USERS)}.")
    return user


def _tool(program: str) -> str:
    return require(program, PACKAGES[program])
