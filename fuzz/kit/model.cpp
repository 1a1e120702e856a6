#include "copyplan/testing/model.hpp"

#include <chrono>
#include <map>

#include "common/fail.hpp"
#include "copyplan/backends/bind.hpp"
#include "copyplan/testing/random.hpp"

namespace copyplan::testing {
namespace {

struct Mismatch : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Model {
 public:
  Model(const Scenario& scenario, Backend& backend, std::span<const std::byte> data)
      : scenario_(scenario),
        backend_(backend),
        dense_(scenario.shape),
        truth_(std::make_unique_for_overwrite<std::byte[]>(dense_.bytes())),  // NOLINT(*-c-arrays)
        seen_(std::make_unique_for_overwrite<std::byte[]>(dense_.bytes())) {  // NOLINT(*-c-arrays)
    if (data.empty()) {
      random_.fill({truth_.get(), dense_.bytes()});
    } else if (data.size() == dense_.bytes()) {
      std::ranges::copy(data, truth_.get());
    } else {
      detail::invalid("the data has ", data.size(), " bytes, but the array has ", dense_.bytes());
    }
    storage_.resize(scenario.replicas.size());
    placements_.resize(scenario.replicas.size());
    for (ReplicaId id = 0; id < scenario.replicas.size(); ++id) place(id, scenario.replicas[id]);
    const auto on_gpu = std::ranges::find(scenario.replicas, true,
                                          [](const Replica& r) { return r.memory.is_gpu; });
    stream_ = OwnedStream(backend, on_gpu == scenario.replicas.end() ? host() : on_gpu->memory);
  }

  StepReport run_step(const Step& step, const Directory& before, const Schedule& schedule) {
    const auto start = std::chrono::steady_clock::now();
    submit(backend_, schedule, placements_, stream_);
    backend_.synchronize(stream_);
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;

    std::map<ReplicaId, std::vector<Box>> due;
    for (const CopyGroup& group : schedule.groups()) {
      std::ranges::copy(group.boxes, std::back_inserter(due[group.to]));
    }
    for (const Request& request : step.requests) note_requested(request, before, due);
    for (const auto& [replica, boxes] : due) compare(replica, Region(std::span(boxes)));
    for (const Request& request : step.requests) {
      if (request.op != Operation::write && request.op != Operation::overwrite) continue;
      const Region boxes(request.ranges);
      for_each_row(boxes,
                   [&](Index offset, Index bytes) { random_.fill({&truth_[offset], bytes}); });
      store(request.replica, boxes);
    }
    if (step.placed) place(step.requests.front().replica, *step.placed);
    return {schedule.size(), schedule.bytes(), time.count()};
  }

  // Throws `Mismatch`.
  void compare(ReplicaId replica, const Region& boxes) {
    for_each_row(boxes, [&](Index offset, Index bytes) {
      std::transform(&truth_[offset], &truth_[offset] + bytes, &seen_[offset], std::bit_not{});
    });
    backend_.copy(transfers(placements_[replica], on_host(seen_.get()), boxes));
    for_each_row(boxes, [&](Index offset, Index bytes) {
      checked_bytes += bytes;
      if (std::memcmp(&truth_[offset], &seen_[offset], bytes) == 0) return;
      while (truth_[offset] == seen_[offset]) ++offset;
      Box element;
      for (std::size_t axis = 0; axis < scenario_.shape.rank(); ++axis) {
        const Index at = offset / dense_.stride(axis) % dense_.window()[axis].end;
        element[axis] = {at, at + 1};
      }
      throw Mismatch(detail::text("replica \"", scenario_.replicas[replica].name,
                                  "\" holds a wrong value at ", element));
    });
  }

  std::uint64_t checked_bytes = 0;

 private:
  [[nodiscard]] Placement on_host(std::byte* data) const {
    return {{host(), data, dense_.bytes()}, dense_};
  }

  static std::vector<Transfer> transfers(const Placement& from, const Placement& to,
                                         const Region& boxes) {
    std::vector<Transfer> list;
    for (const Box& box : boxes) {
      list.emplace_back(from.storage, to.storage, from.layout.offset(box), to.layout.offset(box),
                        strided(box, from.layout, to.layout));
    }
    return list;
  }

  void for_each_row(const Region& boxes, const auto& see) const {
    for (const Box& box : boxes) {
      const Strided rows = strided(box, dense_, dense_);
      rows.for_each_run(dense_.offset(box), 0, [&](Index from, Index) { see(from, rows.width()); });
    }
  }

  void place(ReplicaId id, const Replica& replica) {
    const Layout layout = layout_of(scenario_.shape, replica);
    storage_[id] = OwnedStorage(backend_, replica.memory, layout.bytes());
    const Storage storage = storage_[id];
    placements_[id] = {storage, layout};
    backend_.fill({storage, 0, {storage.bytes}, {}, std::array{std::byte{0xa5}}}, {});
    store(id, Region(replica.valid));
  }

  void store(ReplicaId replica, const Region& boxes) {
    backend_.copy(transfers(on_host(truth_.get()), placements_[replica], boxes));
  }

  // What a request's destination must hold once the copies are done.
  static void note_requested(const Request& request, const Directory& before,
                             std::map<ReplicaId, std::vector<Box>>& due) {
    if (request.op == Operation::overwrite || request.op == Operation::discard) return;
    const bool evicts = request.op == Operation::evict;
    for (const Box& box : Region(request.ranges)) {
      before.for_each_cell(box, [&](const Box& cell, std::span<const ReplicaId> holders) {
        if (evicts ? holders.size() == 1 && holders[0] == request.replica : !holders.empty()) {
          due[evicts ? request.to : request.replica].push_back(cell);
        }
      });
    }
  }

  const Scenario& scenario_;
  Backend& backend_;
  Layout dense_;
  Random random_{1};
  std::unique_ptr<std::byte[]> truth_;  // NOLINT(*-c-arrays)
  std::unique_ptr<std::byte[]> seen_;   // NOLINT(*-c-arrays)
  std::vector<OwnedStorage> storage_;
  std::vector<Placement> placements_;
  OwnedStream stream_;
};

}  // namespace

RunReport run(const Scenario& scenario, Backend& backend, const RunOptions& options) {
  Model model(scenario, backend, options.data);
  RunReport report;
  const StepVisitor see = [&](std::size_t index, const Directory& before,
                              const Schedule& schedule) {
    report.steps.push_back(model.run_step(scenario.steps[index], before, schedule));
    if (options.progress) options.progress(index + 1);
  };
  std::string when;
  try {
    const Outcome outcome = play(scenario, see, options.plan);
    report.refusal = outcome.refusal;
    when = "at the end";
    for (ReplicaId id = 0; const Replica& replica : outcome.directory.snapshot()) {
      model.compare(id++, Region(replica.valid));
    }
  } catch (const Mismatch& mismatch) {
    if (when.empty()) when = detail::text("after step ", report.steps.size());
    report.mismatch = when + ", " + mismatch.what();
  }
  report.checked_bytes = model.checked_bytes;
  return report;
}

}  // namespace copyplan::testing
