#pragma once

#include "order/lock.hpp"
#include "state.hpp"

namespace copyplan::detail::inline runtime {

/// The submissions that are being made. One may block, so it is made without the lock. Its copies
/// are then in neither the history nor the directories, and others keep off their elements. They
/// keep off its stream too, where their fence would take the blame for its failure.
class Submissions {
 public:
  explicit Submissions(Lock& lock) : lock_(lock) {}

  [[nodiscard]] bool empty() const { return made_.empty(); }

  /// Waits for those that copy any of these elements, in any memory. Returns whether there were
  /// any.
  bool wait_for(const ArrayState& array, const Region& region) {
    return wait({.array = &array, .region = &region});
  }
  bool wait_for(Stream stream) { return wait({.stream = stream}); }

  /// Lets older calls go first that wait for these elements or this stream, which a series of
  /// submissions would otherwise starve.
  void give_way_or_restart(std::span<const Touch> touches, Stream stream);

  /// Runs `submit`, which throws nothing. Returns whether others have had a turn.
  template <class Submit>
  bool make(std::span<const Touch> touches, Stream stream, Submit submit) {
    Made own{touches, stream};
    made_.push_back(own);
    const bool is_disturbed = lock_.let_go_for(submit);
    lock_.notify();
    return is_disturbed;
  }

 private:
  // The entries are on their threads' stacks.
  struct Made {
    std::span<const Touch> touches;
    Stream stream;
    ListHook hook{};
  };
  struct Need {
    const ArrayState* array = nullptr;
    const Region* region = nullptr;
    std::optional<Stream> stream{};

    [[nodiscard]] bool meets(std::span<const Touch> touches, Stream on) const;
  };
  struct Waiter {
    Need need;
    std::uint64_t ticket;
    ListHook hook{};
  };

  bool wait(const Need& need);

  Lock& lock_;
  List<Made, &Made::hook> made_;
  List<Waiter, &Waiter::hook> waiters_;
};

}  // namespace copyplan::detail::inline runtime
