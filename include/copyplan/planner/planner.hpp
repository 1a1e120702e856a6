#pragma once

#include <memory>
#include <span>

#include "copyplan/planner/error.hpp"
#include "copyplan/planner/schedule.hpp"

namespace copyplan {

class Directory;

/// Who holds what, for a runtime that tracks that itself. It borrows all three of its parts.
struct Holdings {
  const Shape& shape;
  const Topology& topology;
  std::span<const Replica> replicas;
};

/// Turns requests into schedules, and changes nothing else. It holds only scratch memory: once
/// warm, planning into a reused schedule allocates nothing. Give each thread its own.
///
/// A span of requests is a set of reads that are planned together, so that one's destination can
/// feed another. A refusal leaves `out` as it was.
class Planner {
 public:
  Planner();
  Planner(Planner&&) noexcept;
  Planner& operator=(Planner&&) noexcept;
  ~Planner();

  void plan(const Directory& directory, const Request& request, const Options& options,
            Schedule& out);
  void plan(const Holdings& holdings, const Request& request, const Options& options,
            Schedule& out);
  void plan_together(const Directory& directory, std::span<const Request> reads,
                     const Options& options, Schedule& out);
  void plan_together(const Holdings& holdings, std::span<const Request> reads,
                     const Options& options, Schedule& out);

  template <class Source = Holdings>
  [[nodiscard]] Schedule plan(const Source& source, const Request& request,
                              const Options& options = {}) {
    Schedule schedule;
    plan(source, request, options, schedule);
    return schedule;
  }

  template <class Source = Holdings>
  [[nodiscard]] Schedule plan_together(const Source& source, std::span<const Request> reads,
                                       const Options& options = {}) {
    Schedule schedule;
    plan_together(source, reads, options, schedule);
    return schedule;
  }

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

/// The stateless plan in one call: range sets in, schedule out.
[[nodiscard]] inline Schedule plan(const Holdings& holdings, const Request& request,
                                   const Options& options = {}) {
  return Planner().plan(holdings, request, options);
}

}  // namespace copyplan
