from . import pytorch

FRAMEWORK = pytorch.FRAMEWORK._replace(needs=("deepspeed", "deepspeed"))
