from .base import ServedWorkers

FRAMEWORK = ServedWorkers(
    title="a Dask",
    kind="DaskJob",
    aliases=("dask", "daskjob"),
    chief="driver",
    worker_threads=1,  # A worker runs a task on each of its cores.
    example='--workers 4 --cpu 4 --localization driver.py "python3 driver.py"',
)
