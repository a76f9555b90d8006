from .base import ServedWorkers

FRAMEWORK = ServedWorkers(
    title="a Ray",
    kind="RayJob",
    aliases=("ray", "rayjob"),
    chief="driver",
    worker_threads=0,  # Ray sets the threads for each task that it runs.
    example='--workers 4 --cpu 4 --localization driver.py "python3 driver.py"',
)
