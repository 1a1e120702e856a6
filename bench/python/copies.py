"""`copy` against PyTorch's one call, and against the best way that a specialist knows."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace

import torch
from timing import Cases, Result, Way, race
from torch import Tensor

import copyplan

View = Callable[[Tensor], Tensor]
ROUTES = [
    ("gpu", "gpu"),
    ("pinned", "gpu"),
    ("gpu", "pinned"),
    ("pageable", "gpu"),
    ("gpu", "pageable"),
]
VIEWS: dict[str, tuple[tuple[int, ...], torch.dtype, View]] = {
    "small columns": ((512, 4096), torch.int32, lambda x: x[:, 1024:1536]),
    "column shard": ((8192, 16384), torch.int16, lambda x: x[:, 4096:8192]),
    "every second": ((4096, 4096), torch.int32, lambda x: x[:, ::2]),
    "4D crop": ((32, 64, 128, 128), torch.int32, lambda x: x[:, 8:40, 16:112, 16:112]),
    "5D crop": ((8, 24, 64, 64, 64), torch.int16, lambda x: x[:, 6:18, 8:56, 8:56, 4:60]),
    "heads first": ((16, 512, 32, 128), torch.int16, lambda x: x.permute(0, 2, 1, 3)),
    "transpose": ((4096, 4096), torch.int32, lambda x: x.T),
    "transpose, odd, 2 B": ((5001, 6007), torch.int16, lambda x: x.T),
    "channels first": ((64, 224, 224, 3), torch.uint8, lambda x: x.permute(0, 3, 1, 2)),
}
ROW_COUNTS_AND_BYTES = [(1024, 256), (65536, 64), (4096, 4096), (524288, 512)]
TABLE_BYTES = 1 << 30


def filled(memory: str, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    on_gpu = torch.randint(1, 100, shape, dtype=dtype, device="cuda")
    if memory == "gpu":
        return on_gpu
    return torch.empty(shape, dtype=dtype, pin_memory=memory == "pinned").copy_(on_gpu)


def for_kernels(tensor: Tensor) -> Tensor:
    """Presents a pinned tensor as one on the GPU, which PyTorch's kernels then use in place."""
    if tensor.is_cuda:
        return tensor
    description = {
        "version": 2,
        "data": (tensor.data_ptr(), False),
        "typestr": f"<{'u' if tensor.dtype == torch.uint8 else 'i'}{tensor.element_size()}",
        "shape": tuple(tensor.shape),
        "strides": tuple(stride * tensor.element_size() for stride in tensor.stride()),
    }
    return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=description), device="cuda")


def judged(ways: dict[str, Way], target: Tensor, is_right: Callable[[], bool]) -> Result:
    for name, way in ways.items():
        target.zero_()
        way()
        torch.cuda.synchronize()
        if not is_right():
            raise SystemExit(f"the way {name!r} gave wrong elements")
    seconds = race(ways)
    ours = seconds.pop("ours")
    best = min(seconds, key=lambda name: seconds[name])
    return ours, {"torch": ("torch", seconds["torch"]), "expert": (best, seconds[best])}


def view_case(name: str, here: str, there: str) -> Result:
    """From a view into a dense tensor."""
    shape, dtype, view = VIEWS[name]
    whole = filled(here, shape, dtype)
    src = view(whole)
    dst = filled(there, src.shape, dtype)
    ways: dict[str, Way] = {
        "ours": partial(copyplan.copy, dst, src),
        "torch": partial(dst.copy_, src),
    }
    if here != "gpu":
        ways["whole"] = lambda: dst.copy_(view(whole.cuda()))
    if "pinned" in (here, there):
        ways["kernel"] = partial(for_kernels(dst).copy_, for_kernels(src))
    if "pageable" in (here, there):
        staging = filled("pinned", src.shape, dtype)
        ways["staged"] = lambda: dst.copy_(staging.copy_(src))
    expected = view(whole.cuda())
    return judged(ways, dst, lambda: torch.equal(dst.cuda(), expected))


def rows_case(count: int, row_bytes: int, here: str, there: str) -> Result:
    """Gathers shuffled rows of a table onto the GPU, or scatters them into a table on the host."""
    home = here if there == "gpu" else there
    table = filled(home, (TABLE_BYTES // row_bytes, row_bytes // 8), torch.int64)
    rows = filled("gpu", (count, row_bytes // 8), torch.int64)
    staging = filled("pinned", rows.shape, torch.int64)
    index = torch.randperm(len(table), device="cuda")[:count].clone().to(table.device)
    reachable = None if home == "pageable" else for_kernels(table)
    ways: dict[str, Way] = {}
    if there == "gpu":
        ways["ours"] = partial(copyplan.copy, rows, table, src_index=index)
        ways["torch"] = lambda: rows.copy_(table[index])
        if home != "gpu":
            ways["staged"] = lambda: rows.copy_(torch.index_select(table, 0, index, out=staging))
        if reachable is not None:
            ways["kernel"] = lambda: torch.index_select(reachable, 0, index.cuda(), out=rows)
    else:
        ways["ours"] = partial(copyplan.copy, table, rows, dst_index=index)
        ways["torch"] = lambda: table.index_copy_(0, index, rows.cpu())
        ways["staged"] = lambda: table.index_copy_(0, index, staging.copy_(rows))
        if reachable is not None:
            ways["kernel"] = lambda: reachable.index_copy_(0, index.cuda(), rows)
    target = rows if there == "gpu" else table
    return judged(ways, target, lambda: torch.equal(rows, table[index].cuda()))


def cases() -> Cases:
    found: Cases = {}
    for here, there in ROUTES:
        for name in VIEWS:
            found[f"{name}, {here} to {there}"] = partial(view_case, name, here, there)
        for count, size in ROW_COUNTS_AND_BYTES:
            name = f"{count} rows of {size} B, {here} to {there}"
            found[name] = partial(rows_case, count, size, here, there)
    return found
