#include "verifier/facts.hpp"

#include <set>

#include "common/checks.hpp"
#include "copyplan/planner/directory.hpp"

namespace copyplan::detail::verifier {
namespace {

// Leaves out empty members, and throws at one that is not inside `bounds`.
void for_each_box(const Ranges& ranges, const Box& bounds, const char* bounds_name,
                  const std::function<void(const Box&)>& see) {
  ranges.for_each([&](const Box& box) {
    if (admit(box, bounds, [&] { return bounds_name; })) see(box);
  });
}

std::set<ReplicaId> named_by(std::span<const Request> requests, const Schedule& schedule) {
  std::set<ReplicaId> ids;
  for (const Request& request : requests) {
    ids.insert(request.replica);
    if (request.op == Operation::evict) ids.insert(request.to);
  }
  for (const CopyGroup& group : schedule.groups()) ids.insert({group.from, group.to});
  return ids;
}

}  // namespace

Facts::Facts(const Holdings& holdings, std::span<const Request> requests, const Options& options,
             const Schedule& schedule)
    : topology(holdings.topology) {
  for (const ReplicaId id : named_by(requests, schedule)) {
    if (id >= holdings.replicas.size()) continue;
    const Replica& replica = holdings.replicas[id];
    parties.emplace(id, Party{replica.name, replica.memory, layout_of(holdings.shape, replica)});
  }
  add_requests(requests, options, holdings.shape);

  const bool needs_held = evict != nullptr || options.uninitialized == Uninitialized::skip;
  std::set<Box> distinct;
  for (ReplicaId id = 0; id < holdings.replicas.size(); ++id) {
    const Replica& replica = holdings.replicas[id];
    const Layout layout = layout_of(holdings.shape, replica);
    const auto party = parties.find(id);
    const bool is_evicted = evict != nullptr && evict->replica == id;
    for_each_box(replica.valid, layout.window(), "the replica's window", [&](const Box& box) {
      if (party != parties.end()) party->second.valid.add(box);
      if (needs_held && !is_evicted && distinct.insert(box).second) held.add(box);
    });
  }
}

Facts::Facts(const Directory& directory, std::span<const Request> requests, const Options& options,
             const Schedule& schedule)
    : topology(directory.topology()) {
  for (const ReplicaId id : named_by(requests, schedule)) {
    try {
      parties.emplace(id, Party{directory.name(id), directory.memory(id), directory.layout(id)});
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the replica does not exist.
    }
  }
  add_requests(requests, options, directory.shape());

  std::optional<Box> around;
  for (const BoxSpan boxes : {requested.span(), schedule.boxes()}) {
    for (const Box& box : boxes) {
      const Box part = intersection(box, directory.shape().whole());
      if (!part.empty()) around = hull(around.value_or(part), part);
    }
  }
  if (!around) return;
  const bool needs_held = evict != nullptr || options.uninitialized == Uninitialized::skip;
  directory.for_each_cell(*around, [&](const Box& cell, std::span<const ReplicaId> holders) {
    bool is_held = false;
    for (const ReplicaId id : holders) {
      if (const auto party = parties.find(id); party != parties.end())
        party->second.valid.add(cell);
      is_held = is_held || evict == nullptr || evict->replica != id;
    }
    if (needs_held && is_held) held.add(cell);
  });
}

void Facts::add_requests(std::span<const Request> requests, const Options& options,
                         const Shape& shape) {
  for (const Request& request : requests) {
    if (requests.size() > 1 && request.op != Operation::read) {
      invalid("only reads can go together");
    }
    if (request.op == Operation::evict) evict = &request;
    for (const ReplicaId id : {request.replica, evict != nullptr ? request.to : request.replica}) {
      if (!parties.contains(id)) invalid("there is no replica ", id);
    }
    const bool copies = request.op != Operation::overwrite && request.op != Operation::discard;
    Party& party = parties.at(request.replica);
    for_each_box(request.ranges, party.layout.window(), "the replica's window",
                 [&](const Box& box) {
                   if (!copies) return;
                   party.requested.add(box);
                   requested.add(box);
                 });
  }
  for_each_box(options.keep, shape.whole(), "the array", [&](const Box& box) { keep.add(box); });
}

}  // namespace copyplan::detail::verifier
