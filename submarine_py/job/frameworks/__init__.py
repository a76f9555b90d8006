"""The frameworks, with their names, roles and checks. `agent/frameworks` has what their tasks are given."""

from .base import Framework, ServedWorkers
from .mpi import Mpi
from .pytorch import PyTorch
from .tensorflow import TensorFlow

DEFAULT_FRAMEWORK = "tensorflow"
# Its tasks get no variables but ours.
PLAIN_FRAMEWORK = "plain"
FRAMEWORKS: dict[str, Framework] = {
    "tensorflow": TensorFlow(
        title="a TensorFlow",
        kind="TFJob",
        aliases=("tf", "tfjob", "tensorflow"),
        example='--chief --workers 2 --ps 1 --localization train.py "python3 train.py"',
        has_parameter_servers=True,
    ),
    "pytorch": PyTorch(
        title="a PyTorch",
        kind="PyTorchJob",
        aliases=("pytorch", "pytorchjob", "py"),
        example='--workers 4 --gpus 1 --localization train.py "torchrun train.py"',
        processes_help="For torchrun: a number, auto, cpu or gpu. Default: the GPUs, or 1.",
        process_words=("auto", "cpu", "gpu"),
    ),
    "deepspeed": PyTorch(
        title="a DeepSpeed",
        kind="DeepSpeedJob",
        aliases=("deepspeed", "deepspeedjob", "dp"),
        example='--workers 2 --gpus 4 --localization train.py "deepspeed train.py"',
        processes_help="Each task's ranks. Default: its GPUs, or 1.",
    ),
    "mpi": Mpi(
        title="an MPI or Horovod",
        chief="launcher",
        kind="MPIJob",
        aliases=("mpi", "mpijob", "mj", "horovod", "horovodjob", "hj"),
        example='--workers 2 --gpus 2 --localization train.py "mpirun python3 train.py"',
        processes_help="Each worker's slots. Default: its GPUs, or else its cores.",
    ),
    "plain": Framework(
        title="a plain",
        kind="PlainJob",
        aliases=("plain", "plainjob"),
        with_processes="pytorch",
        example='--workers 2 --localization work.py "python3 work.py"',
    ),
    "xgboost": Framework(
        title="an XGBoost",
        kind="XGBoostJob",
        aliases=("xgboost", "xgboostjob", "xgb"),
        example='--workers 4 --cpu 8 --localization train.py "python3 train.py"',
    ),
    "dask": ServedWorkers(
        title="a Dask",
        kind="DaskJob",
        aliases=("dask", "daskjob"),
        chief="driver",
        worker_threads=1,  # A worker runs a task on each of its cores.
        example='--workers 4 --cpu 4 --localization driver.py "python3 driver.py"',
    ),
    "ray": ServedWorkers(
        title="a Ray",
        kind="RayJob",
        aliases=("ray", "rayjob"),
        chief="driver",
        worker_threads=0,  # Ray sets the threads for each task that it runs.
        example='--workers 4 --cpu 4 --localization driver.py "python3 driver.py"',
    ),
    "jax": Framework(
        title="a JAX",
        kind="JAXJob",
        aliases=("jax", "jaxjob"),
        example='--workers 2 --localization train.py "python3 train.py"',
    ),
}
