#include "recorder.hpp"

#include "common/fail.hpp"

namespace copyplan::detail {
namespace {

// The same elements, borrowed from nobody.
Ranges owned(const Ranges& ranges) { return Region(ranges); }

}  // namespace

std::shared_ptr<const Step> own_step(std::span<const Request> requests, bool together,
                                     const Options& options) {
  const auto step =
      std::make_shared<Step>(Step{{requests.begin(), requests.end()}, together, options});
  for (Request& request : step->requests) request.ranges = owned(request.ranges);
  step->options.keep = owned(options.keep);
  return step;
}

Recorder::Recorder(const Directory& directory)
    : scenario_{"", directory.shape(), directory.topology(), directory.snapshot(), {}} {}

template <class Change>
void Recorder::note(Change change) noexcept {
  try {
    if (is_whole_) change();
  } catch (const std::exception&) {
    is_whole_ = false;
  }
}

Replica Recorder::absent() const {
  Replica replica{.window = scenario_.shape.whole()};
  replica.window[0].end = 0;
  return replica;
}

void Recorder::note_commit(const Directory& directory, const Step* step,
                           std::optional<Tag> tag) noexcept {
  if (step == nullptr) return note_all_replicas(directory);
  note([&] {
    Step& noted = scenario_.steps.emplace_back(*step);
    noted.retire = std::exchange(retired_, {});
    noted.tag = tag;
  });
}

void Recorder::note_retired(std::span<const Tag> tags) noexcept {
  note([&] { retired_.insert(retired_.end(), tags.begin(), tags.end()); });
}

void Recorder::note_request(ReplicaId replica, const Ranges& ranges, Operation op) noexcept {
  note([&] { scenario_.steps.push_back({{{replica, owned(ranges), op}}}); });
}

void Recorder::note_replica(const Directory& directory, ReplicaId id) noexcept {
  note([&] {
    Replica replica = replica_with(directory.layout(id));
    replica.name = directory.name(id);
    replica.memory = directory.memory(id);
    replica.valid = directory.valid_region(id);
    if (id == scenario_.replicas.size()) {
      if (scenario_.steps.empty()) return scenario_.replicas.push_back(replica);
      scenario_.replicas.push_back(absent());
      scenario_.replicas.back().name = replica.name;
    }
    scenario_.steps.push_back(place_step(id, std::move(replica)));
  });
}

void Recorder::note_all_replicas(const Directory& directory) noexcept {
  note([&] {
    for (const ReplicaId id : directory.replicas()) note_replica(directory, id);
  });
}

void Recorder::note_drop(ReplicaId id) noexcept {
  note([&] { scenario_.steps.push_back(place_step(id, absent())); });
}

const Scenario& Recorder::scenario() const {
  if (!is_whole_) fail(ErrorCode::out_of_memory, "memory ran out while recording");
  return scenario_;
}

}  // namespace copyplan::detail
