"""`copy` and `reshard` against NumPy, on views that hypothesis makes up."""

import itertools
import math
from typing import Any

import pytest

np = pytest.importorskip("numpy")
pytest.importorskip("hypothesis")

from hypothesis import given, settings  # noqa: E402
from hypothesis import strategies as st  # noqa: E402

import copyplan  # noqa: E402

settings.register_profile("repeatable", deadline=None, database=None, derandomize=True)
settings.load_profile("repeatable")

DTYPES = st.sampled_from(["u1", "i2", "f4", "i8", "c16", "?", "S3", ">i4"])
SHAPES = st.lists(st.integers(0, 4), max_size=5)


def draw_view(data: st.DataObject, shape: list[int], dtype: str) -> tuple[Any, Any]:
    """Random storage, and a permuted, strided and maybe reversed view of it."""
    order = data.draw(st.permutations(range(len(shape))))
    steps = [data.draw(st.sampled_from([1, 1, 2, -1, -3])) for _ in shape]
    extents = [shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True)]
    random = np.random.default_rng(data.draw(st.integers(0, 1000)))
    size = math.prod(extents) * np.dtype(dtype).itemsize
    storage = random.integers(0, 2 if dtype == "?" else 100, size, dtype="u1")
    whole = storage.view(dtype).reshape(extents)
    view = whole[(*(slice(None, None, step) for step in steps), ...)]
    return storage, view.transpose(np.argsort(order))


def check_like_numpy(storage: Any, ours: Any, numpys: Any) -> None:
    """Both change `storage` in the same way, padding included."""
    before = storage.copy()
    numpys()
    expected = storage.copy()
    storage[...] = before
    ours()
    assert storage.tobytes() == expected.tobytes()


@settings(max_examples=300)
@given(st.data(), SHAPES, DTYPES)
def test_any_view_goes_to_any_view(data: st.DataObject, shape: list[int], dtype: str) -> None:
    _, src = draw_view(data, shape, dtype)
    storage, dst = draw_view(data, shape, dtype)
    check_like_numpy(storage, lambda: copyplan.copy(dst, src), lambda: np.copyto(dst, src))


@settings(max_examples=300)
@given(st.data(), SHAPES.filter(len), DTYPES)
def test_indices_select_as_in_numpy(data: st.DataObject, shape: list[int], dtype: str) -> None:
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    count = shape[axis]

    def draw_side(is_indexed: bool) -> tuple[Any, Any, Any]:
        if not is_indexed:
            return *draw_view(data, shape, dtype), None
        own = list(shape)
        own[axis] = data.draw(st.integers(1, 6))
        items = st.integers(-own[axis], own[axis] - 1)
        index = data.draw(st.lists(items, min_size=count, max_size=count))
        index_type = data.draw(st.sampled_from([None, "i1", "i4", "i8"]))
        if index_type:
            index = np.array(index, index_type)[:: data.draw(st.sampled_from([1, -1]))]
        return *draw_view(data, own, dtype), index

    gathers, scatters = data.draw(st.sampled_from([(True, False), (False, True), (True, True)]))
    _, src, src_index = draw_side(gathers)
    storage, dst, dst_index = draw_side(scatters)

    def one_by_one() -> None:
        for at in range(count):
            item = np.moveaxis(src, axis, 0)[src_index[at] if gathers else at]
            np.moveaxis(dst, axis, 0)[dst_index[at] if scatters else at] = item

    check_like_numpy(
        storage,
        lambda: copyplan.copy(dst, src, dst_index=dst_index, src_index=src_index, axis=axis),
        one_by_one,
    )


@given(st.integers(1, 6), st.lists(st.tuples(st.integers(0, 9), st.integers(1, 3)), min_size=2))
def test_overlap_gives_numpys_result_or_a_refusal(count: int, views: list[tuple[int, int]]) -> None:
    storage = np.arange(40)
    dst, src = (storage[begin::step][:count] for begin, step in views[:2])
    if np.shares_memory(dst, src):
        with pytest.raises(copyplan.Error) as refusal:
            copyplan.copy(dst, src)
        assert refusal.value.code == "overlap"
        assert (storage == np.arange(40)).all()
    else:
        check_like_numpy(storage, lambda: copyplan.copy(dst, src), lambda: np.copyto(dst, src))


@given(st.data(), st.lists(st.integers(1, 6), max_size=3))
def test_any_grid_of_shards_fills_any_other(data: st.DataObject, shape: list[int]) -> None:
    _, whole = draw_view(data, shape, "i2")

    def draw_grid() -> list[tuple[Any, tuple[Any, ...], list[int]]]:
        cuts = [sorted([0, n, *data.draw(st.lists(st.integers(0, n), max_size=2))]) for n in shape]
        return [
            (
                draw_view(data, [end - begin for begin, end in box], "i2")[1],
                (*(slice(begin, end) for begin, end in box), ...),
                [begin for begin, _ in box],
            )
            for box in itertools.product(*map(itertools.pairwise, cuts))
        ]

    sources = draw_grid() + (draw_grid() if data.draw(st.booleans()) else [])
    targets = draw_grid()
    for view, part, _ in sources:
        view[...] = whole[part]
    copyplan.reshard(
        [copyplan.Shard(view, offset) for view, _, offset in targets],
        [copyplan.Shard(view, offset) for view, _, offset in sources],
    )
    for view, part, _ in targets:
        assert (view == whole[part]).all()
