"""Where a user's jobs are kept: records, manifests, paths and the file systems behind them."""

from .locations import HADOOP_SCHEMES, Location, Locations, split_url
from .manifests import ManifestFolder, Manifests
from .records import Record, Records, RoleRecord, new_run_id
from .store import Store
