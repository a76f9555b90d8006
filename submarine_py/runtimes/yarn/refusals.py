"""Turns the ResourceManager's refusal of a submit, on either route, into our error with the fix."""

import re

from ... import settings
from ...errors import ClusterUnavailable, InvalidInput, SubmarineError
from ...hadoop.errors import Refused
from .services.stored_specs import name_taken

ENCRYPTED_HOME_ADVICE = (
    "In an encrypted home, the Services API needs the users of the ResourceManager and the DataNodes in "
    f"hadoop.kms.proxyuser. Or do without it: --conf {settings.SUBMIT_ROUTE.name}=auto"
)


def explain_refusal(refusal: Refused, name: str) -> SubmarineError:
    if re.search(r"\b[Ss]ervice .*already (?:taken|exists)", refusal.explanation):
        return name_taken(name)
    if "not allowed to impersonate" in refusal.explanation:
        return ClusterUnavailable(
            f"The ResourceManager refused: {refusal.explanation}. The Services API needs the admin to make the "
            "ResourceManager's user a proxy user (hadoop.proxyuser.USER.hosts and .groups). Or do without it: "
            f"--conf {settings.SUBMIT_ROUTE.name}=direct"
        )
    if re.search(r"authenticating with endpoint: \S+/v1/key.*doAs=", refusal.explanation):
        return ClusterUnavailable(f"The KMS did not let the ResourceManager act for you. {ENCRYPTED_HOME_ADVICE}")
    if refusal.status in (401, 403):
        return ClusterUnavailable(str(refusal))
    if refusal.status == 400 or re.search(r"queue|exceeds", refusal.explanation, re.IGNORECASE):
        return InvalidInput(str(refusal))
    return refusal
