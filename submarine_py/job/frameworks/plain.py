from .base import Framework

FRAMEWORK = Framework(
    title="a plain",
    kind="PlainJob",
    aliases=("plain", "plainjob"),
    example='--workers 2 --localization work.py "python3 work.py"',
)
