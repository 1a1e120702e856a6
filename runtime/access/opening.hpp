#pragma once

#include "access/packing.hpp"
#include "memory/placer.hpp"

namespace copyplan::detail::inline runtime {

/// Accesses that were opened together, until the last of them is destroyed. All but `open` and
/// `release` expect the lock.
class Opening {
 public:
  Opening(std::span<const Claim> claims, Stream stream);

  void open(std::span<Claim> claims);
  /// Closes and deletes it. While its stream is being captured, the core keeps it for later.
  static void release(Opening* opening) noexcept;
  void abandon() noexcept { is_abandoned_ = true; }

  [[nodiscard]] bool is_captured() const noexcept;
  /// Whether a thread is in `close` or `leave`, and has let go of the lock.
  [[nodiscard]] bool is_ending() const { return is_ending_; }
  void close() noexcept;
  /// Lets others wait for the work on an array that is queued so far.
  void record_so_far(const ArrayState& array);
  /// Counts that work as all of its work on an array, which is being destroyed.
  void leave(ArrayState& array) noexcept;

 private:
  struct Part : OpenRegion {
    std::shared_ptr<ArrayState> array;
    Frame frame;
    Pin pin;
    std::unique_ptr<Packing> packing;

    [[nodiscard]] BoxTree<OpenRegion>& tree() const {
      return writes() ? array->open_writes : array->open_reads;
    }
  };

  void try_to_open(std::span<Claim> claims);
  void declare(const Claim& claim, Part& part);
  void place(std::uint64_t stream_id);
  void add_touches(const Part& part);
  void add_wrapped_touches(const Part& part);
  void fetch();
  void note_writes(const Part& part);
  void write_back(const Part& part, bool has_failed);
  void withdraw() noexcept;

  std::shared_ptr<Core> core_;
  Stream stream_;
  std::vector<Part> parts_;
  Work work_;
  Lane lane_;  // For the copies of an access on the host, which must wait for no stream's work.
  bool is_open_ = false;
  bool is_ending_ = false;
  bool is_on_host_ = false;
  bool is_on_stream_ = false;
  std::atomic<bool> is_abandoned_ = false;
  int exceptions_ = std::uncaught_exceptions();
};

/// The ranges of an array. Throws unless they lie inside it.
Region checked_region(const ArrayState& array, const Ranges& ranges);
/// Throws `conflict` if an open access writes any of the region or, with `writes`, reads it.
/// Starts the call over if it has had to wait for a submission of those elements.
void claim_or_restart(const ArrayState& array, const Region& region, bool writes);
/// Notes that an array uses the caller's memory, if it lies over any; see `Borrowing`. Memory on a
/// GPU is used only after what the stream has been given so far.
void borrow(ArrayState& array, bool writes, Stream stream);
/// Makes a replica the only holder of a region.
void note_written(const Resident& resident, const Region& region);

}  // namespace copyplan::detail::inline runtime
