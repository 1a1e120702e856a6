#pragma once

#include <map>

#include "copyplan/planner/planner.hpp"
#include "verifier/boxes.hpp"

namespace copyplan::detail::verifier {

/// A replica that a request or a copy names.
struct Party {
  std::string name;
  Memory memory;
  Layout layout;
  Boxes valid{};
  Boxes requested{};  ///< By a read, a write or an evict of this replica.
};

/// What a step starts from. From a directory, it has only what lies in the box around the step, so
/// that a small step among many replicas is quick to check.
struct Facts {
  Facts(const Holdings& holdings, std::span<const Request> requests, const Options& options,
        const Schedule& schedule);
  Facts(const Directory& directory, std::span<const Request> requests, const Options& options,
        const Schedule& schedule);

  const Topology& topology;
  std::map<ReplicaId, Party> parties;  ///< Without those that do not exist.
  const Request* evict = nullptr;
  Boxes requested;  ///< By all requests.
  Boxes keep;
  /// What replicas hold, but for one that is evicted. Only an evict and `skip` have it.
  Boxes held;

 private:
  void add_requests(std::span<const Request> requests, const Options& options, const Shape& shape);
};

}  // namespace copyplan::detail::verifier
