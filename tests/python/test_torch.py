"""PyTorch's tensors in each memory that this machine has."""

import gc
import itertools
import time
import weakref
from collections.abc import Callable
from typing import Any

import pytest

import copyplan

torch = pytest.importorskip("torch")

needs_gpu = pytest.mark.skipif(
    not (copyplan.gpu_count() and torch.cuda.is_available()), reason="no GPU"
)
ROUTES = [
    pytest.param(here, there, marks=() if here == there == "pageable" else needs_gpu)
    for here, there in itertools.product(["pageable", "pinned", "gpu"], repeat=2)
]
VIEWS: list[Callable[[Any], Any]] = [
    lambda x: x,
    lambda x: x[1:, :, 3:40, ::3],
    lambda x: x.permute(3, 1, 0, 2),
    lambda x: x[2, 3].T,
    lambda x: x[:, :1].expand(-1, 9, -1, -1),
    lambda x: x[1, 2, 3, 4],
    lambda x: x[:0],
]
A_WHILE = 200_000_000  # Cycles of the GPU.


def placed(tensor: Any, memory: str) -> Any:
    return (
        tensor.cuda() if memory == "gpu" else tensor.pin_memory() if memory == "pinned" else tensor
    )


@pytest.mark.parametrize(("here", "there"), ROUTES)
@pytest.mark.parametrize("name", ["uint8", "bfloat16", "float8_e4m3fn", "float32", "complex128"])
def test_views_of_each_dtype(here: str, there: str, name: str) -> None:
    dtype = getattr(torch, name)
    raw = torch.randint(0, 100, (5, 7, 65, 33 * dtype.itemsize), dtype=torch.uint8)
    for view in VIEWS:
        src = view(placed(raw, here).view(dtype))
        dst = placed(torch.zeros(src.shape, dtype=dtype), there)
        copyplan.copy(dst, src)
        expected = view(raw.view(dtype)).clone(memory_format=torch.contiguous_format)
        assert torch.equal(
            dst.cpu().flatten().view(torch.uint8), expected.flatten().view(torch.uint8)
        )


@pytest.mark.parametrize(("here", "there"), ROUTES)
@pytest.mark.parametrize("lists", ["pageable", pytest.param("gpu", marks=needs_gpu)])
def test_rows_by_index(here: str, there: str, lists: str) -> None:
    table = torch.randn(3, 500, 40)
    gathered, scattered = torch.randint(-500, 500, (200,)), torch.randperm(300)[:200].int()
    dst = placed(torch.zeros(3, 300, 40), there)
    copyplan.copy(
        dst,
        placed(table, here),
        dst_index=placed(scattered, lists),
        src_index=placed(gathered, lists),
        axis=1,
    )
    expected = torch.zeros(3, 300, 40)
    expected[:, scattered] = table[:, gathered]
    assert torch.equal(dst.cpu(), expected)


@pytest.mark.parametrize(("here", "there"), ROUTES)
def test_a_prepared_resharding_moves_the_present_values(here: str, there: str) -> None:
    rows = [placed(torch.zeros(32, 96), here) for _ in range(3)]
    columns = [placed(torch.zeros(96, 48), there) for _ in range(2)]
    resharding = copyplan.Resharding(
        [copyplan.Shard(part, (0, 48 * i)) for i, part in enumerate(columns)],
        [copyplan.Shard(part, (32 * i, 0)) for i, part in enumerate(rows)],
    )
    for _ in range(2):
        for part in rows:
            part.normal_()
        resharding.run()
        assert torch.equal(torch.cat(columns, 1).cpu(), torch.cat(rows).cpu())


def test_a_resharding_notices_that_a_tensor_has_moved() -> None:
    weight = torch.nn.Parameter(torch.ones(100))
    resharding = copyplan.Resharding(torch.zeros(100), weight)
    weight.data = torch.ones(100)
    with pytest.raises(copyplan.Error, match="moved"):
        resharding.run()


def test_flags_that_dlpack_drops_are_not_ignored() -> None:
    weight = torch.nn.Parameter(torch.ones(3))
    plain = torch.zeros(3)
    copyplan.copy(plain, weight)
    assert plain.tolist() == [1, 1, 1]
    with pytest.raises(ValueError, match="dst requires grad"):
        copyplan.copy(weight, plain)
    numbers = torch.ones(3, dtype=torch.complex64)
    with pytest.raises((ValueError, BufferError), match="conjugate"):
        copyplan.copy(torch.zeros_like(numbers), numbers.conj())
    with pytest.raises((ValueError, BufferError), match="neg"):
        copyplan.copy(plain, numbers.conj().imag)
    with pytest.raises(ValueError, match="dtype bfloat16, but src has float16"):
        copyplan.copy(plain.bfloat16(), plain.half())


@needs_gpu
@pytest.mark.parametrize("there", ["gpu", "pinned", "pageable"])
def test_a_copy_keeps_the_order_of_the_current_stream(there: str) -> None:
    src = torch.zeros(1 << 20, device="cuda")
    dst = placed(torch.zeros(1 << 20), there)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(A_WHILE)
        src.fill_(1)
        fence = copyplan.copy(dst, src)
        assert fence.ready() == (there != "gpu")
        src.fill_(2)
        assert dst.sum().item() == len(dst)


@needs_gpu
def test_tensors_live_until_the_copy_has_finished_and_no_longer() -> None:
    dst = torch.zeros(1000, device="cuda")
    src = torch.ones(1000).pin_memory()
    copyplan.copy(dst, src)
    is_alive = weakref.ref(src)
    torch.cuda._sleep(A_WHILE)
    copyplan.copy(dst, src, non_blocking=True)
    del src
    gc.collect()
    assert is_alive() is not None
    torch.cuda.synchronize()
    for _ in range(100):
        if is_alive() is not None:
            time.sleep(0.02)
    assert is_alive() is None


@needs_gpu
def test_a_bad_index_on_the_gpu_is_reported_once() -> None:
    table, rows = torch.ones(8, 64, device="cuda"), torch.zeros(2, 64, device="cuda")
    bad = torch.tensor([0, 8], device="cuda")
    with pytest.raises(copyplan.Error, match="index"):
        copyplan.copy(rows, table, src_index=bad).wait()
    copyplan.copy(rows, table, src_index=bad)
    torch.cuda.synchronize()
    time.sleep(0.1)
    with pytest.raises(copyplan.Error, match="an earlier copy failed"):
        copyplan.copy(rows, table[:2])
    copyplan.copy(rows, table[:2]).wait()


@needs_gpu
def test_a_copy_can_be_captured_in_a_graph() -> None:
    src, dst = torch.zeros(64, 32, device="cuda"), torch.zeros(32, 64, device="cuda")
    copyplan.copy(dst, src.T)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        copyplan.copy(dst, src.T)
    src.normal_()
    graph.replay()
    assert torch.equal(dst, src.T)


@needs_gpu
def test_cupy_and_pytorch_each_keep_their_own_stream() -> None:
    cupy = pytest.importorskip("cupy")
    src = torch.zeros(512, 256, device="cuda")
    dst = cupy.zeros((256, 512), "f4")
    assert float(dst.sum()) == 0
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()), cupy.cuda.Stream(non_blocking=True):
        torch.cuda._sleep(A_WHILE)
        src.fill_(1)
        copyplan.copy(dst[::-1], src.T)
        src.fill_(2)
        assert float(dst.sum()) == dst.size
    numbers = cupy.asnumpy(dst) * 0
    copyplan.copy(numbers, dst)
    assert numbers.all()
