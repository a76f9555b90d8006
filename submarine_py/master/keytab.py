"""Gets HDFS tokens with the job's keytab. The standard library has no Kerberos, so this calls the node's GSSAPI."""

import base64
import ctypes
import os
from typing import Any, Optional
from urllib.parse import urlsplit

from ..common.files import Content, Json
from ..common.files.web_service import Kms, Reply, WebService, standard_library_transport
from ..common.protocol import Plan
from ..common.protocol.formats import FreshToken
from ..common.protocol.stores import fetch_fresh_token, is_kms, tls_for

# These object identifiers are in DER, and come from RFC 2743, RFC 1964 and RFC 4178.
_HOST_BASED_SERVICE = bytes.fromhex("2a864886f71201020104")
_KERBEROS_PRINCIPAL = bytes.fromhex("2a864886f71201020201")
_SPNEGO = bytes.fromhex("2b0601050502")
_INITIATE, _MECHANISM_CODE = 1, 2
_ERROR_BITS = 0xFFFF0000


class _Buffer(ctypes.Structure):
    _fields_ = (("length", ctypes.c_size_t), ("value", ctypes.c_void_p))

    def content(self) -> bytes:
        return ctypes.string_at(self.value, self.length)


class _Oid(ctypes.Structure):
    _fields_ = (("length", ctypes.c_uint32), ("elements", ctypes.c_char_p))


def fetch_token(plan: Plan, keytab: str, issuer: Json) -> FreshToken:
    # MIT Kerberos then gets a ticket by itself, and keeps it off the disk.
    os.environ.update(KRB5_CLIENT_KTNAME=keytab, KRB5CCNAME="MEMORY:submarine")

    def send(method: str, url: str, content: Optional[Content]) -> Reply:
        login = _negotiate(str(plan.principal), str(urlsplit(url).hostname))
        return standard_library_transport(tls_for(plan, issuer), method, url, content, login)

    return fetch_fresh_token((Kms if is_kms(issuer) else WebService)(issuer["urls"], {}, send), issuer)


def _negotiate(principal: str, host: str) -> str:
    """The Authorization header for one request."""
    library, minor, ref = ctypes.CDLL("libgssapi_krb5.so.2"), ctypes.c_uint32(), ctypes.byref
    user, server, credentials, context = (ctypes.c_void_p() for _ in range(4))
    token = _Buffer()

    def call(function: Any, *arguments: Any) -> None:
        if function(ref(minor), *arguments) & _ERROR_BITS:
            more = ctypes.c_uint32()
            library.gss_display_status(ref(ctypes.c_uint32()), minor, _MECHANISM_CODE, None, ref(more), ref(token))
            raise OSError(token.content().decode(errors="replace") if token.length else "Kerberos failed")

    def import_name(text: str, kind: bytes, name: ctypes.c_void_p) -> None:
        data = ctypes.create_string_buffer(text.encode())
        buffer = _Buffer(len(data.value), ctypes.addressof(data))
        call(library.gss_import_name, ref(buffer), ref(_Oid(len(kind), kind)), ref(name))

    try:
        import_name(principal, _KERBEROS_PRINCIPAL, user)
        import_name(f"HTTP@{host}", _HOST_BASED_SERVICE, server)
        call(library.gss_acquire_cred, user, 0, None, _INITIATE, ref(credentials), None, None)
        what = credentials, ref(context), server, ref(_Oid(len(_SPNEGO), _SPNEGO))
        call(library.gss_init_sec_context, *what, 0, 0, None, None, None, ref(token), None, None)
        return "Negotiate " + base64.b64encode(token.content()).decode()
    finally:
        library.gss_release_buffer(ref(minor), ref(token))
        library.gss_delete_sec_context(ref(minor), ref(context), None)
        library.gss_release_cred(ref(minor), ref(credentials))
        library.gss_release_name(ref(minor), ref(user))
        library.gss_release_name(ref(minor), ref(server))
