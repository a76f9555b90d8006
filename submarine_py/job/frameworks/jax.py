from .base import Framework

FRAMEWORK = Framework(
    title="a JAX",
    kind="JAXJob",
    aliases=("jax", "jaxjob"),
    example='--workers 2 --localization train.py "python3 train.py"',
)
