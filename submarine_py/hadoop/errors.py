"""How a request to one of Hadoop's services fails."""

from ..common.refusals import with_advice
from ..errors import ClusterUnavailable, SubmarineError


class NotConnected(ClusterUnavailable):
    """No connection was made, so the request certainly had no effect."""


class NoAnswer(ClusterUnavailable):
    """The request was sent, and may still be at work."""


class Refused(SubmarineError):
    """The ResourceManager understood the request and said no."""

    def __init__(self, status: int, explanation: str) -> None:
        super().__init__(f"The ResourceManager refused: {with_advice(explanation)}")
        self.status = status
        self.explanation = explanation


class NoSuchApi(ClusterUnavailable):
    """The server has no JSON at that path."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
