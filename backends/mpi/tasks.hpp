#pragma once

#include <optional>

#include "routes.hpp"

namespace copyplan::mpi {

/// One thing that a rank starts, and that later ends: a submission to its backend, or an end of a
/// message.
struct Task {
  enum class Kind : std::uint8_t {
    gate,  ///< It ends when the stream's earlier work has.
    pack,  ///< These four are submissions.
    unpack,
    local,
    pull,  ///< It may read other ranks' memory.
    send,
    receive,
  };

  [[nodiscard]] bool is_message() const { return kind == Kind::send || kind == Kind::receive; }

  Kind kind = Kind::gate;
  std::uint32_t wave = 0;
  /// What a submission copies. A message is this rank's end of them, or without any a mere word.
  std::vector<Transfer> transfers{};
  std::vector<std::uint32_t> after{};  ///< The tasks that must have ended before it starts.

  int peer = 0;
  /// Whether it is the word that a pull has finished. Such messages have a tag of their own.
  bool is_receipt = false;
  /// The message that must have started before it, since MPI matches them in order.
  std::optional<std::uint32_t> behind{};
};

/// The first of a rank's tasks.
inline constexpr std::uint32_t kGate = 0;

/// How the staging memory is divided between what is sent and what is received.
struct StagingSizes {
  StagingSizes(const Share& share, std::span<const Piece> pieces, std::uint64_t bound);

  std::uint64_t out = 0;
  std::uint64_t in = 0;
};

/// The tasks that move a rank's pieces. A task waits only for those
/// that touch its elements, or its part of the staging memory.
std::vector<Task> make_tasks(std::span<const Parcel> parcels, std::span<const Piece> pieces,
                             const Storage& staging, const StagingSizes& sizes);

}  // namespace copyplan::mpi
