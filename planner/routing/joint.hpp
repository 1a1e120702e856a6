#pragma once

#include "caps/fitter.hpp"
#include "routing/merger.hpp"
#include "routing/sequencer.hpp"
#include "routing/spreader.hpp"
#include "routing/stages.hpp"

namespace copyplan::detail {

/// Plans the steps that fill several replicas: reads together, and requests that are relayed.
///
/// It starts from the *plain* moves, which copy just what is missing, over direct links wherever
/// there are any. It then drafts other ways where they could gain, and keeps the best that fits.
class JointPlanner {
 public:
  JointPlanner(DirectSolver& direct, CapFitter& fitter, HolderSets& sets,
               std::pmr::memory_resource* memory)
      : fitter_(fitter),
        network_(memory),
        router_(sets, memory),
        stages_(direct, network_, router_, sets, memory) {}

  /// Plans for the earliest finish. Throws `uninitialized`, `no_route` and `cap_exceeded`.
  Draft& plan_together(const Problem& problem);
  /// Plans one request, which direct links cannot serve, for the least cost. Throws likewise.
  Draft& plan_relayed(const Problem& problem);
  /// False only if `plan_shortcut` would find none, for a task with these linked sources.
  bool may_have_shortcut(const Problem& problem, std::span<const ReplicaId> sources) {
    const Task& task = problem.tasks.front();
    return !are_shortest(problem.state, sources, task.to) &&
           router_.relays_may_pay(problem, task.wanted.bounds(), sources, task.to);
  }
  /// Plans one request that direct links could serve. Null unless relays cost less and fit the
  /// caps.
  Draft* plan_shortcut(const Problem& problem);

  /// Sets the finish of a draft anew, once it has been cut into rounds.
  void time_in_rounds(Draft& draft, std::span<const std::uint32_t> rounds) {
    sequencer_.time(draft, rounds);
  }

 private:
  // What is known of a draft's moves.
  enum class Kind : std::uint8_t {
    flat,        // They are direct, and none waits.
    direct,      // Each comes from a first holder.
    passing_on,  // Some may come from replicas that this step fills.
  };

  // What could make the best draft finish earlier.
  enum class Help : std::uint8_t {
    any,           // Its ports wait for each other, so even smaller pieces would.
    other_sender,  // A sender never waits.
    faster_link,   // A receiver never waits.
  };

  void begin(const Problem& problem);
  Draft& spare() { return best_ == drafts_.data() ? drafts_.back() : drafts_.front(); }
  [[nodiscard]] Cost deadline(const Draft& draft, Kind kind) const;
  bool consider(Draft& draft, Kind kind);
  bool try_moves(Draft& draft, Kind kind);
  void try_direct();
  void try_fitted(Kind kind);
  void try_chained();
  void try_shortcuts();
  void try_tree();
  [[nodiscard]] Index shared_elements(std::size_t copy, Help help) const;
  [[nodiscard]] bool could_be_relieved(bool is_sender) const;
  void try_spread();
  Draft& conclude();

  CapFitter& fitter_;
  Network network_;
  Timetable timetable_;
  Router router_;
  Stages stages_;
  Merger merger_{network_};
  Spreader spreader_{network_, timetable_};
  SpanningTree tree_{network_};
  Sequencer sequencer_{network_, timetable_};

  const Problem* problem_ = nullptr;
  Draft plain_;
  bool has_relays_ = false;  // Whether the plain moves have.
  std::array<Draft, 2> drafts_;
  Draft* best_ = nullptr;
  Cost direct_finish_ = kNever;  // No direct draft so far finishes earlier.
};

}  // namespace copyplan::detail
