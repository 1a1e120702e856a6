#pragma once

#include <mpi.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "failure.hpp"

namespace copyplan::mpi {

[[noreturn]] void fail(int status, const char* action);
inline void check(int status, const char* action) {
  if (status != MPI_SUCCESS) fail(status, action);
}
/// Between `MPI_Init` and `MPI_Finalize`.
bool is_running();

/// A private duplicate of a communicator, and the collective steps that are taken on it.
class Communicator {
 public:
  /// Bytes for, or from, each of some ranks.
  using Letters = std::map<int, std::vector<std::byte>>;

  explicit Communicator(MPI_Comm original);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator();

  [[nodiscard]] MPI_Comm handle() const { return handle_; }
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int ranks() const { return static_cast<int>(nodes_.size()); }
  /// For each rank, the lowest rank on its node.
  [[nodiscard]] std::span<const int> nodes() const { return nodes_; }
  [[nodiscard]] bool is_near(int other) const {
    return nodes_[static_cast<std::size_t>(other)] == nodes_[static_cast<std::size_t>(rank_)];
  }
  /// The first of two tags that only this exchange uses, so that it takes no other's messages.
  [[nodiscard]] int tag_of(std::uint64_t exchange) const;

  /// Lets MPI work on what other ranks wait for.
  void progress() const;
  [[nodiscard]] std::int64_t least(std::int64_t value) const;
  /// The values of all ranks on this node.
  template <class Value>
  [[nodiscard]] std::vector<Value> gather_near(const Value& own) const {
    std::vector<Value> all(near_ranks_);
    check(MPI_Allgather(&own, sizeof own, MPI_BYTE, all.data(), sizeof own, MPI_BYTE, node_),
          "gather from the node's ranks");
    return all;
  }
  /// Sends letters, and returns those for this rank, which need not know their senders.
  [[nodiscard]] Letters deliver(const Letters& outgoing);
  /// Receives and drops the messages that no receive has taken, given a destination for each that
  /// this rank has sent, and how many it has taken.
  void discard_strays(std::span<const int> sent_to, int taken) const;
  /// Throws, on all ranks, the error of one.
  [[noreturn]] void throw_error_of(int culprit, const Failure& failure) const;

 private:
  MPI_Comm handle_ = MPI_COMM_NULL;
  MPI_Comm node_ = MPI_COMM_NULL;
  int rank_ = 0;
  std::size_t near_ranks_ = 0;
  std::vector<int> nodes_;
  int last_tag_ = 0;
  int letter_tag_ = 0;
};

/// Appends a plain value to a letter.
template <class Value>
void write(std::vector<std::byte>& letter, const Value& value) {
  static_assert(std::is_trivially_copyable_v<Value>);
  const std::span bytes = std::as_bytes(std::span(&value, 1));
  letter.insert(letter.end(), bytes.begin(), bytes.end());
}

/// The values of a letter that holds nothing else.
template <class Value>
std::vector<Value> read(std::span<const std::byte> letter) {
  std::vector<Value> values(letter.size() / sizeof(Value));
  std::ranges::copy(letter, std::as_writable_bytes(std::span(values)).begin());
  return values;
}

}  // namespace copyplan::mpi
