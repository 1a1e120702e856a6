"""Plans a read, and checks a schedule of one's own."""

import copyplan
from copyplan import Directory, Options, Replica, Request, Schedule

directory = Directory((1000,), element_bytes=4)
cpu = directory.add_replica(Replica("cpu", valid=[(0, 1000)]))
gpu = directory.add_replica(Replica("a", "gpu0", valid=[(200, 210)]))
schedule = directory.plan(Request(gpu, [(0, 500)]), Options(max_copies=1))
print(schedule.dump())

mine = Schedule(directory, Request(gpu, [(0, 500)]))
mine.add(cpu, gpu, (0, 200))
violation = copyplan.verify(mine)
assert violation is not None and violation.rule == "complete"

directory.commit(schedule)
assert directory.valid(gpu) == [(0, 500)]
