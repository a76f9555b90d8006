"""How a call fails. Any fault of the network or of a reply's form is a ConnectionError."""

_LONGEST_NAME, _LONGEST_EXPLANATION = 200, 1000


class RpcError(OSError):
    """The server understood the call or the login, and refused it."""

    def __init__(self, message: str, exception: str = "", explanation: str = "") -> None:
        super().__init__(message)
        self.exception = exception
        self.explanation = explanation


class AttemptEnded(RpcError):
    """The ResourceManager has ended or forgotten this attempt, so the master must exit."""


class NotSent(ConnectionError):
    """The call certainly had no effect."""


def refusal(address: str, login: str, java_class: str, text: str) -> RpcError:
    exception = java_class[-_LONGEST_NAME:].replace("$", ".").rpartition(".")[2]
    # The stack trace is left out. A NodeManager's cause comes on the line after "Unauthorized request".
    words = text.partition("\n\tat ")[0].split(maxsplit=_LONGEST_EXPLANATION)
    explanation = " ".join(words)[:_LONGEST_EXPLANATION]
    return RpcError(f"{address} refused {login}: {exception}: {explanation}", exception, explanation)
