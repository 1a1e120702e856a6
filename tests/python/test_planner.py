"""The planner and the test kit."""

import copy
import json
import pickle
from collections.abc import Sequence

import pytest

import copyplan
from copyplan import Directory, Options, Replica, Request, Scenario, Schedule
from copyplan.testing import find_fault, generate, shrink

CPU, GPU = 0, 1


@pytest.fixture
def directory() -> Directory:
    made = Directory((1000,), 4)
    made.add_replica(Replica("cpu", valid=(0, 1000)))
    made.add_replica(Replica("a", "gpu0", window=(100, 700), valid=[(200, 300)]))
    return made


def test_plan_commit_and_retract(directory: Directory) -> None:
    before = copy.copy(directory)
    schedule = directory.plan(Request(GPU, (100, 400), "write"))
    assert [(c.src, c.dst, c.range, c.dst_offset) for c in schedule] == [
        (CPU, GPU, (100, 200), 0),
        (CPU, GPU, (300, 400), 800),
    ]
    assert (schedule.bytes, schedule.optimal, schedule[-1].bytes) == (800, True, 400)
    assert copyplan.verify(schedule) is None
    directory.commit(schedule)
    assert directory.valid(CPU) == [(0, 100), (400, 1000)]
    assert directory.cells((50, 150)) == [((50, 100), [CPU]), ((100, 150), [GPU])]
    assert before.holds(CPU, (0, 1000))
    assert 'class="copied' in schedule._repr_svg_()  # type: ignore[attr-defined]
    assert "bridges" not in schedule.dump()
    directory.retract(schedule)
    assert directory.valid(GPU) == [(200, 300)]


def test_options_reach_the_planner_and_errors_carry_their_details(directory: Directory) -> None:
    read = Request(GPU, (100, 700))
    assert len(directory.plan(read, Options(max_copies=1))) == 1
    with pytest.raises(copyplan.Error) as refusal:
        directory.plan(read, Options(max_copies=1, keep=[(250, 251)]))
    error = pickle.loads(pickle.dumps(refusal.value))
    assert (error.code, error.least_copies) == ("cap_exceeded", 2)
    assert directory.plan(read, Options(max_copies=1, overflow="rounds")).rounds == 2
    with pytest.raises(copyplan.Error) as refusal:
        directory.plan(read, Options(sources=[]))
    assert refusal.value.code == "no_route"
    with pytest.raises(ValueError, match="not one of bytes, time, copies"):
        Options(goal="speed")
    with pytest.raises(TypeError):
        Request(GPU, [(-1, 5)])


def test_boxes_strides_links_and_arrays() -> None:
    np = pytest.importorskip("numpy")
    links = [("host", "gpu0", 10.0, 1.0), ("gpu0", "gpu1", 10.0, 1.0)]
    directory = Directory((4, 6), 2, copyplan.Topology(links))
    directory.add_replica(Replica(valid=[[(0, 4), (0, 6)]]))
    first = directory.add_replica(Replica(memory="gpu0", strides=(2, 8)))
    second = directory.add_replica(Replica(memory="gpu1"))
    wanted = np.array([[(1, 3), (2, 6)]])
    schedule = directory.plan([Request(first, wanted), Request(second, wanted)])
    assert (schedule[0].range, schedule[0].dims, schedule.after(1)) == (((1, 3), (2, 6)), 3, [0])
    records = schedule.to_numpy()
    assert records["dst_offset"].tolist() == [18, 16]
    assert records["end"].tolist() == [[3, 6], [3, 6]]
    assert json.loads(schedule.dump("json"))["steps"][0]["bytes"] == 32


def test_a_schedule_of_your_own_is_verified(directory: Directory) -> None:
    schedule = Schedule(directory, Request(GPU, (100, 400)))
    schedule.add(CPU, GPU, (100, 400))
    assert copyplan.verify(schedule) is None
    schedule.add(CPU, GPU, (399, 400), after=[0])
    violation = copyplan.verify(schedule)
    assert violation is not None
    assert (violation.rule, violation.copy) == ("race", 1)


def test_tags_give_what_each_copy_and_access_must_follow(directory: Directory) -> None:
    for tag, half in enumerate([(300, 400), (400, 500)], start=1):
        directory.commit(directory.plan(Request(CPU, half, "overwrite")), tag)
    read = directory.plan(Request(GPU, (300, 500)))
    assert directory.find_dependencies(read).of_copy(0) == [1, 2]
    directory.retire(1)
    assert directory.find_dependencies(read).of_copy(0) == [2]
    parts = directory.cut_at_producers(read)
    follows = directory.commit(parts, 3)
    assert [follows.of_copy(index) for index in range(len(parts))] == [[], [2]]
    overwrite = directory.plan(Request(CPU, (300, 400), "overwrite"))
    assert directory.find_dependencies(overwrite).of_access(CPU) == [3]
    directory.retire_through(3)
    assert directory.commit(overwrite, 4).of_access(CPU) == []


def test_a_recording_is_a_scenario(directory: Directory) -> None:
    directory.start_recording()
    directory.commit(directory.plan(Request(GPU, (100, 700))))
    assert "2 copies" in Scenario(directory.recording().to_json()).dump()


def cell_by_cell(
    directory: Directory, request: Request | Sequence[Request], _: Options
) -> Schedule:
    """A planner for reads and writes, which takes each cell from its first holder."""
    assert isinstance(request, Request)
    if request.op not in ("read", "write"):
        return directory.plan(request)
    schedule = Schedule(directory, request)
    for wanted in request.ranges:  # The bug: they may overlap.
        for cell, holders in directory.cells(wanted):
            if request.replica not in holders:
                schedule.add(holders[0], request.replica, cell)
    return schedule


def test_the_kit_finds_and_shrinks_a_bug_in_a_python_planner() -> None:
    def fails(scenario: Scenario) -> bool:
        return find_fault(scenario, cell_by_cell) is not None

    scenarios = (generate(seed, with_options=False) for seed in range(100))
    small = shrink(next(filter(fails, scenarios)), fails)
    assert (len(small.replicas), len(small.steps), small.shape) == (2, 1, [1])
    assert '"race"' in str(find_fault(small, cell_by_cell))


@pytest.mark.parametrize("kind", ["line", "box", "route", "tensor"])
def test_our_planner_has_no_fault(kind: str) -> None:
    for seed in range(20):
        scenario = generate(seed, kind)
        assert find_fault(scenario) is None
        assert find_fault(scenario, Directory.plan) is None


def test_a_planner_that_refuses_what_can_be_done_does_not_pass() -> None:
    def refuses(directory: Directory, _: Request | Sequence[Request], __: Options) -> Schedule:
        return directory.plan(Request(99, []))

    with pytest.raises(ValueError, match="99"):
        find_fault(generate(1, with_options=False), refuses)
