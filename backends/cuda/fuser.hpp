#pragma once

#include <array>
#include <span>
#include <vector>

#include "cuda/kernel.hpp"

namespace copyplan::cuda {

/// Packs copies into launches of the fused kernel. It makes no call to CUDA.
class Fuser {
 public:
  static constexpr std::size_t kMaxTableBytes = 128 << 10;

  /// Two storages, as a kernel addresses them.
  struct Ends {
    Address from = 0;
    Address to = 0;
  };

  class Sink {
   public:
    virtual ~Sink() = default;
    /// Keeps a table where the launches that follow can read it.
    virtual Address keep_table(std::span<const std::byte> table) = 0;
    virtual void launch(const Launch& launch) = 0;
    /// Takes a block that is too long for the kernel, for all the ends that its list came with.
    virtual void pass_on(const Block& block) = 0;
  };

  /// With `inline_only`, every table goes in a launch's parameters, as a graph capture needs.
  void begin(Sink& sink, bool inline_only);
  void add_strided(Ends ends, const Pitched& shape);
  void add_block(Ends ends, const Block& block);
  /// One list between each of several ends. Blocks of `too_long` bytes or more are passed on.
  void add_list(std::span<const Block> blocks, std::span<const Ends> ends, std::uint64_t too_long);
  void finish();

 private:
  bool add_uniform(std::span<const Block> blocks, std::span<const Ends> ends,
                   std::uint64_t too_long);
  void add_ragged(std::span<const Block> blocks, std::span<const Ends> ends,
                  std::uint64_t too_long);
  std::span<const Block> add_alike(std::span<const Block> blocks, std::span<const Ends> ends);
  void add_ragged_table(std::size_t size_class, std::span<const Ends> ends);
  void add_table(Job job, std::span<const std::byte> table, std::span<const Ends> ends);
  void add_job(Job job, Ends ends);
  [[nodiscard]] bool has_room(std::size_t words) const;
  void flush();

  Sink* sink_ = nullptr;
  bool inline_only_ = false;
  Launch launch_{};
  std::size_t job_count_ = 0;
  std::array<std::uint64_t, kLaunchWords> inline_words_{};
  std::size_t inline_count_ = 0;
  std::vector<std::uint64_t> offsets_;
  std::array<std::vector<Block>, 3> ragged_;  // By size class.
  std::array<std::size_t, 3> ragged_counts_{};
  std::vector<Block> loose_;  // Single blocks, by address.
};

}  // namespace copyplan::cuda
