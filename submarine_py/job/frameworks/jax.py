from .base import Framework

FRAMEWORK = Framework(
    title="a JAX",
    is_in_release_0_1=True,
    kind="JAXJob",
    aliases=("jax", "jaxjob"),
    example='--workers 2 --localization train.py "python3 train.py"',
)
