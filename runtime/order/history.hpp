#pragma once

#include <deque>

#include "state.hpp"

namespace copyplan::detail::inline runtime {

/// Work whose results others rely on: copies that were submitted, or the kernels of an access.
struct Work {
  std::vector<Touch> touches{};
  std::uint64_t position = 0;  ///< Where in its stream it begins; see `Backend::position`.
  bool has_failed = false;     ///< It has read what a failure has spoilt.
  ListHook among_open{};
};

/// The queued work that is not yet known to have succeeded: what new work must wait for, and what a
/// failure spoils.
class History {
 public:
  explicit History(Backend& backend) : backend_(backend) {}

  /// Lists work that is not recorded yet, so that it hears of failures; see `Work::has_failed`.
  void open(Work& work) noexcept { open_.push_back(work); }
  /// Notes work that was just queued, and takes its touches unless it throws. `is_incomplete` says
  /// that its submission failed partway.
  Mark record(Work& work, Stream stream, bool is_incomplete = false);

  /// Adds the latest mark of each stream with work that a touch conflicts with, but for the
  /// stream with the id `stream`.
  void find_conflicts(const Touch& touch, std::vector<Mark>& marks,
                      std::uint64_t stream = kNoStream) const;
  /// The same for all work on a replica.
  void find_uses(const Resident& resident, std::vector<Mark>& marks) const;
  [[nodiscard]] bool is_forgotten(const Mark& mark) const { return mark.number < oldest(); }
  [[nodiscard]] bool has_ended(const Mark& mark) const {
    return is_forgotten(mark) || detail::has_ended(mark.fence);
  }

  /// Forgets finished work now and then. Throws if it finds a failure.
  void tidy();
  /// Throws if any work that has finished has failed.
  void check_finished();
  /// Those of all work, oldest first.
  [[nodiscard]] std::vector<Mark> marks() const;
  /// Waits for all work up to a mark. Throws if any has failed.
  void finish(const Mark& last);

  /// After a failure: waits for all work, and takes from the directories what the failure has
  /// spoilt, and all that was made from that.
  void recover();

 private:
  struct Entry {
    std::vector<Touch> touches;
    Mark mark;
    bool has_failed = false;  // Known without its fence.
  };

  void add_pending(const Touch& touch, const Mark& mark) const;
  [[nodiscard]] std::uint64_t oldest() const {
    return log_.empty() ? next_number_ : log_.front().mark.number;
  }

  Backend& backend_;
  std::deque<Entry> log_;
  List<Work, &Work::among_open> open_;
  std::uint64_t next_number_ = 1;
  std::uint64_t next_tidy_ = 0;
};

/// The replica no longer holds these elements. What only it held is noted as lost.
void take_spoilt(const Resident& resident, const Region& spoilt);
/// The same for all that some work writes.
void take_spoilt(std::span<const Touch> touches);

/// Repeats a call that must not be given up lightly. The last failure is passed on.
template <class Call>
auto insist(Call call) {
  constexpr int kTries = 16;
  for (int tries = 1;; ++tries) {
    try {
      return call();
    } catch (const std::exception&) {
      if (tries == kTries) throw;
    }
  }
}

}  // namespace copyplan::detail::inline runtime
