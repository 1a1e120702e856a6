#pragma once

#include <span>

#include "cuda/job_writer.hpp"
#include "index_lists.hpp"

namespace copyplan::cuda {

/// Packs strided and indexed transfers into launches. It makes no call to CUDA.
class Fuser {
 public:
  static constexpr std::size_t kMaxTableBytes = 256 << 10;
  /// That one job takes, with room to spare for its lists.
  static constexpr std::size_t kMostTensors = 128;

  class Sink {
   public:
    virtual ~Sink() = default;
    /// Keeps a table where the launches that follow can read it, in so many turns.
    virtual Address keep_table(std::span<const std::byte> table, std::uint32_t turns) = 0;
    /// Memory on the GPU, which the next launch finds zeroed.
    virtual Address zeroed(std::uint64_t bytes) = 0;
    virtual void launch(const Launch& launch) = 0;
  };

  struct Setting {
    bool inline_only = false;  ///< Every table travels in a launch, as a graph capture needs.
    /// The longest list on the host whose repeats the CPU finds, and not the claim kernel.
    Index most_positions_on_host = 0;
    Address fault = 0;  ///< As in `Selection`.
    std::uint64_t ticket = 0;
  };

  void begin(Sink& sink, const Setting& setting);
  /// One transfer between each of several pairs of addresses, to which its offsets are added. Its
  /// storages are ignored. With `in_tiles` it faces its destination; else its first axis varies
  /// fastest.
  void add(const Transfer& transfer, std::span<const Ends> tensors, bool in_tiles);
  /// The same for the copy kernel, where no destination repeats.
  void add_distinct(const Transfer& transfer, std::span<const Ends> tensors);
  /// `base` is the address of the fill's storage.
  void add_fill(const Fill& fill, Address base);
  /// Any job. If its lists do not fit in the launch they are kept elsewhere, and it is launched.
  void add_job(JobParts& parts);
  /// Launches what has been added. What is added afterwards runs after it.
  void flush();

  /// The longest list that a job may have.
  [[nodiscard]] std::size_t most_list_bytes(std::size_t tensors, std::size_t lists) const;

 private:
  enum class Repeats : std::uint8_t { ignored, claimed };

  void add_pieces(const Transfer& transfer, std::span<const Ends> tensors, bool in_tiles,
                  Repeats repeats);
  void add_piece(const Transfer& piece, std::span<const Ends> tensors, bool in_tiles,
                 Repeats repeats);
  void select(JobParts& parts, const Indexing& indexing, std::span<const Ends> tensors) const;

  Sink* sink_ = nullptr;
  Setting setting_;
  Launch launch_{};
  detail::IndexResolver resolver_;
};

}  // namespace copyplan::cuda
