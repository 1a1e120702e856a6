#pragma once

#include "core.hpp"

namespace copyplan::detail {

/// Accesses that were opened together, until the last of them is destroyed.
class Opening {
 public:
  Opening(std::span<Claim> claims, Stream stream);
  Opening(const Opening&) = delete;
  Opening& operator=(const Opening&) = delete;
  ~Opening();

  /// Counts the work that is queued so far as all of its work on an array that is being destroyed.
  void leave(ArrayState& array) noexcept;

 private:
  void open(std::span<Claim> claims);
  void place(std::span<Claim> claims);
  void fetch(Stream stream);
  void publish();
  void withdraw() noexcept;
  void record(Work work) noexcept;

  std::shared_ptr<Core> core_;
  std::vector<std::shared_ptr<ArrayState>> arrays_;  // They outlive their accesses.
  Stream stream_;
  Work work_;
  bool is_on_host_ = false;
  bool is_on_stream_ = false;
  int exceptions_ = std::uncaught_exceptions();
};

/// Notes that an array uses the caller's memory, if it has any; see `Borrowing`.
void borrow(ArrayState& array, bool writes);
/// The ranges of an array, checked.
Region region_of(const ArrayState& array, const Ranges& ranges);
/// Throws `conflict` if an open access writes any of the region or, with `writes`, reads it.
/// Starts the call over if it has had to wait for a submission of those elements.
void claim_or_restart(const ArrayState& array, const Region& region, bool writes);

}  // namespace copyplan::detail
