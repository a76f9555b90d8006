"""The user's Kerberos login: the ticket from `kinit`, or a keytab."""

import os
import uuid
from typing import Any

from ..errors import ClusterUnavailable, InvalidInput

_EXPIRED = "Your Kerberos ticket has expired. Run kinit, or give --keytab and --principal."
_NO_TICKET = "You have no Kerberos ticket. Run kinit, or give --keytab and --principal."


class Login:
    def __init__(self, keytab: str, principal: str) -> None:
        if bool(keytab) != bool(principal):
            raise InvalidInput("--keytab and --principal go together. Give both, or neither and run kinit.")
        try:
            import gssapi
            from requests_gssapi import HTTPSPNEGOAuth
        except ImportError:
            raise ClusterUnavailable(
                "This cluster uses Kerberos, which needs submarine-py's `kerberos` extra. Install "
                "requests-gssapi from conda-forge, or with pip, which needs a compiler and libkrb5-dev or krb5-devel."
            ) from None
        self._gssapi = gssapi
        self._keytab = keytab and os.path.abspath(os.path.expanduser(keytab))
        self._wanted = principal
        # The ticket is kept in memory, so that the user's own ticket cache is left alone.
        self._cache = f"MEMORY:{uuid.uuid4()}"
        self._auth = HTTPSPNEGOAuth
        self.principal = str(self.credentials().name)

    def auth(self, service: str) -> Any:
        """Returns one request's login. A long wait outlasts a ticket, and the user may have renewed it since."""
        return self._auth(creds=self.credentials()) if self._keytab else self._auth()

    def explain_refusal(self, service: str, host: str) -> ClusterUnavailable:
        self.credentials()
        return ClusterUnavailable(
            f"The {service} at {host} refused the Kerberos login of {self.principal}. Check that the KDC knows "
            f"HTTP/{host} (an IP address or an alias will not do), and that this machine's clock is right."
        )

    def credentials(self) -> Any:
        gssapi = self._gssapi
        if self._keytab and not os.access(self._keytab, os.R_OK):
            raise InvalidInput(f"Cannot read the keytab {self._keytab}. Check the path and its permissions.")
        try:
            if self._keytab:
                name = gssapi.Name(self._wanted, gssapi.NameType.kerberos_principal)
                store = {"client_keytab": self._keytab, "ccache": self._cache}
                credentials = gssapi.Credentials(name=name, usage="initiate", store=store)
            else:
                credentials = gssapi.Credentials(usage="initiate")
            if credentials.lifetime == 0:
                raise ClusterUnavailable(_EXPIRED)
        except gssapi.exceptions.GSSError as error:
            cause = str(error).rpartition("): ")[2]
            if self._keytab:
                raise ClusterUnavailable(
                    f"Cannot log in as {self._wanted} with {self._keytab}: {cause}. `klist -k` lists its principals."
                ) from None
            raise ClusterUnavailable(_EXPIRED if "expired" in str(error).lower() else _NO_TICKET) from None
        return credentials
