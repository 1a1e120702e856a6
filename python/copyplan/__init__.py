"""Fast copies and resharding for any framework's tensors, and a planner of minimal schedules."""

from copyplan._core import (
    Copy,
    Directory,
    Fence,
    Options,
    Replica,
    Request,
    Resharding,
    Scenario,
    Schedule,
    Shard,
    Step,
    Topology,
    Violation,
    copy,
    gpu_count,
    plan_reshard,
    reshard,
    verify,
    version,
)
from copyplan.errors import Error, InvalidArgument

__version__ = version()
__all__ = [
    "Copy",
    "Directory",
    "Error",
    "Fence",
    "InvalidArgument",
    "Options",
    "Replica",
    "Request",
    "Resharding",
    "Scenario",
    "Schedule",
    "Shard",
    "Step",
    "Topology",
    "Violation",
    "copy",
    "gpu_count",
    "plan_reshard",
    "reshard",
    "verify",
]
