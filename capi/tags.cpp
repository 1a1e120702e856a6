// Commits with tags, and what their work must follow.

#include "handles.hpp"

using namespace copyplan;
using namespace copyplan::capi;

struct copyplan_dependencies : Dependencies {};

namespace {

std::size_t lend(std::span<const Tag> list, const uint64_t** tags) {
  given(tags, "tags") = list.data();
  return list.size();
}

}  // namespace

copyplan_status copyplan_dependencies_create(copyplan_dependencies** dependencies) {
  return produce(dependencies, "dependencies", [] { return new copyplan_dependencies; });
}

void copyplan_dependencies_destroy(copyplan_dependencies* dependencies) { delete dependencies; }

copyplan_status copyplan_commit_tagged(copyplan_directory* directory,
                                       const copyplan_schedule* schedule, uint64_t tag,
                                       copyplan_dependencies* dependencies) {
  return guarded([&] {
    given(directory, "directory")
        .commit(given(schedule, "schedule"), tag, given(dependencies, "dependencies"));
  });
}

copyplan_status copyplan_copy_follows(const copyplan_dependencies* dependencies, size_t index,
                                      const uint64_t** tags, size_t* count) {
  return produce(count, "count",
                 [&] { return lend(given(dependencies, "dependencies").of_copy(index), tags); });
}

copyplan_status copyplan_access_follows(const copyplan_dependencies* dependencies, uint32_t replica,
                                        const uint64_t** tags, size_t* count) {
  return produce(count, "count", [&] {
    return lend(given(dependencies, "dependencies").of_access(replica), tags);
  });
}

copyplan_status copyplan_cut_at_producers(const copyplan_directory* directory,
                                          copyplan_schedule* schedule) {
  return guarded([&] {
    Schedule& copies = given(schedule, "schedule");
    copies = given(directory, "directory").cut_at_producers(copies);
    schedule->note_plan();
  });
}

copyplan_status copyplan_retire(copyplan_directory* directory, uint64_t tag) {
  return guarded([&] { given(directory, "directory").retire(tag); });
}

copyplan_status copyplan_retire_through(copyplan_directory* directory, uint64_t tag) {
  return guarded([&] { given(directory, "directory").retire_through(tag); });
}
