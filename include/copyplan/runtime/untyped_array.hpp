#pragma once

#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "copyplan/planner/request.hpp"
#include "copyplan/runtime/runtime.hpp"
#include "copyplan/runtime/selections.hpp"

namespace copyplan {

struct Scenario;

namespace detail::inline runtime {
struct ArrayState;
class Opening;
void abandon(Opening& opening) noexcept;
}  // namespace detail::inline runtime

struct ArrayOptions {
  std::string name = "array";  ///< For messages.
  Goal goal = Goal::bytes;     ///< Other goals also copy current elements where that saves.
  Memory memory = host();      ///< Where the caller's memory is.
  Strides strides{};           ///< Of the caller's memory; by default it is dense and row-major.
  std::array<bool, kMaxRank> periodic{};  ///< The axes around which a `Halo` wraps.
};

/// A replica, and what it holds.
struct Holding {
  Memory memory;
  Box window;
  std::vector<Box> valid;
};

/// One access that is about to be opened.
struct Claim {
  std::shared_ptr<detail::ArrayState> array{};
  Operation op = Operation::read;
  Memory memory{};
  std::variant<Ranges, Halo, Packed> selection{};

  // What opening it finds, as a `View` has it. An access to no elements has no strides.
  std::uintptr_t origin = 0;
  Strides strides{};
  Box bounds{};
};

/// Opens accesses together, with one submission. They close when the result is destroyed.
std::shared_ptr<detail::Opening> open(std::span<Claim> claims, Stream stream);

/// All of an `Array` that does not depend on the type of its elements.
class UntypedArray {
 public:
  /// Without `data`, the array has memory of its own, and no contents yet.
  UntypedArray(const Runtime& runtime, const Shape& shape, void* data, ArrayOptions options);
  UntypedArray(UntypedArray&&) noexcept = default;
  UntypedArray& operator=(UntypedArray&& other) noexcept;
  /// Brings the results to the caller's memory, with what open accesses have queued so far.
  ~UntypedArray();

  [[nodiscard]] Box whole() const;

  /// Queues the copies that a read would need, and does not wait.
  void prefetch(Memory memory, const Ranges& ranges, Stream stream = {});
  /// Gives up the contents: they are not copied again, and must be overwritten before a read.
  void discard(const Ranges& ranges);
  /// Brings all results to the host, and waits for them. The caller's memory is handed back: the
  /// caller may store into it, and the next access sees that.
  void flush();
  /// Writes back what only this memory holds, and frees its replicas.
  void evict(Memory memory);
  [[nodiscard]] std::vector<Holding> holdings() const;

  /// See `Directory::start_recording`.
  void start_recording();
  void stop_recording();  ///< Forgets what was recorded.
  [[nodiscard]] Scenario recording() const;

  [[nodiscard]] Claim claim(Operation op, Memory memory, const Ranges& ranges) const {
    return {shared_state(), op, memory, ranges};
  }
  [[nodiscard]] Claim claim(Operation op, Memory memory, const Halo& halo) const {
    return {shared_state(), op, memory, halo};
  }
  [[nodiscard]] Claim claim(Operation op, Memory memory, const Packed& rows) const {
    return {shared_state(), op, memory, rows};
  }

 protected:
  void resize(const Shape& shape, void* data, const Strides& strides);

 private:
  [[nodiscard]] detail::ArrayState& state() const;
  [[nodiscard]] const std::shared_ptr<detail::ArrayState>& shared_state() const;

  std::shared_ptr<detail::ArrayState> state_;
};

}  // namespace copyplan
