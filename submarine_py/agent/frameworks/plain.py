from .base import Framework

FRAMEWORK = Framework(lambda peers: {})
