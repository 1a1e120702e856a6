#pragma once

#include <string>

#include "box_tree.hpp"
#include "copyplan/backends/bind.hpp"

namespace copyplan::detail::inline runtime {

/// An array's use of the caller's memory, from its first access until it hands the memory back.
/// Two arrays know nothing of each other's copies, so all uses in the process are listed together,
/// and two that share a byte must both only read.
class Borrowing : public BoxHook {
 public:
  Borrowing() = default;
  ~Borrowing() { end(); }

  [[nodiscard]] bool is_active() const { return use_ != Use::none; }
  [[nodiscard]] bool has_written() const { return use_ == Use::writing; }

  /// Throws `conflict` if another array's use of the memory rules this one out. That of
  /// `predecessor` does not.
  void begin(const Placement& memory, bool writes, const std::string& name,
             const Borrowing* predecessor = nullptr);
  void end() noexcept;

 private:
  enum class Use : std::uint8_t { none, reading, writing };

  Use use_ = Use::none;
  Placement memory_;
  std::string name_;
};

/// Whether the elements of two placements have a byte in common. Where strides interleave so that
/// finding out would take long, the answer is yes.
bool share_bytes(const Placement& a, const Placement& b);

}  // namespace copyplan::detail::inline runtime
