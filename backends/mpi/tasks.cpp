#include "tasks.hpp"

#include <algorithm>
#include <numeric>

namespace copyplan::mpi {
namespace {

using Kind = Task::Kind;
using Ids = std::vector<std::uint32_t>;

// Less than this takes no longer to copy than to submit, so it shares a submission where it can.
constexpr std::uint64_t kBatchBytes = 256 << 10;

// The staging memory that a message takes, so that the next one starts aligned.
std::uint64_t footprint(const Piece& piece) { return (piece.bytes + 255) / 256 * 256; }

void append(auto& list, const auto& more) { list.insert(list.end(), more.begin(), more.end()); }

// Staging memory that messages take in turn, round and round.
class Ring {
 public:
  explicit Ring(const Storage& memory) : memory_(memory) {}

  /// Adds to `after` the tasks that use the result before.
  Storage take(const Piece& piece, Ids& after) {
    if (next_ + footprint(piece) > memory_.bytes) next_ = 0;
    taken_ = {next_, next_ + footprint(piece)};
    next_ = taken_.end;
    for (const auto& [bytes, task] : uses_) {
      if (overlaps(bytes, taken_)) after.push_back(task);
    }
    std::erase_if(uses_, [&](const auto& use) { return covers(taken_, use.first); });
    return {memory_.memory, static_cast<std::byte*>(memory_.data) + taken_.begin, piece.bytes};
  }
  /// What was taken last is free again when this task has ended.
  void hold_until(std::uint32_t task) { uses_.emplace_back(taken_, task); }

 private:
  Storage memory_;
  std::uint64_t next_ = 0;
  Range taken_;
  std::vector<std::pair<Range, std::uint32_t>> uses_;
};

class Builder {
 public:
  Builder(std::span<const Parcel> parcels, const Storage& staging, const StagingSizes& sizes)
      : parcels_(parcels),
        out_({staging.memory, staging.data, sizes.out}),
        in_({staging.memory, static_cast<std::byte*>(staging.data) + sizes.out, sizes.in}),
        ends_(parcels.size()) {}

  // If all that is received fits at once, it lies in the order of its destinations. Messages that
  // continue each other there are then unpacked by one copy.
  void reserve_slots(std::span<const Piece> pieces, std::uint64_t room) {
    std::multimap<const std::byte*, const Piece*> by_destination;
    std::uint64_t bytes = 0;
    for (const Piece& piece : pieces) {
      if (piece.way != Piece::Way::staged || piece.side == Side::source) continue;
      const Transfer& first = piece.transfers.front();
      by_destination.emplace(first.target(first_block(first).to), &piece);
      bytes += footprint(piece);
    }
    if (bytes > room) return;
    Ids none;
    for (const auto& [address, piece] : by_destination) reserved_[piece] = in_.take(*piece, none);
  }

  void add(const Piece& piece) {
    parcel_ = &parcels_[piece.parcel];
    Ids after;
    for (const std::uint32_t earlier : parcel_->after) append(after, ends_[earlier]);
    ends_[piece.parcel].push_back(add_tasks(piece, after));
  }

  std::vector<Task> tasks{Task{}};

 private:
  // Returns the task at whose end the piece no longer needs the replicas. The backend's stream
  // orders a submission after the caller's work; a message that touches a replica needs the gate.
  std::uint32_t add_tasks(const Piece& piece, Ids after) {
    const bool sends = piece.side == Side::source;
    switch (piece.way) {
      case Piece::Way::local: return add_copy(Kind::local, piece.transfers, after);
      case Piece::Way::direct: return sends ? add_loan(after) : add_pull(piece, after);
      case Piece::Way::staged: return sends ? add_packed(piece, after) : add_unpacked(piece, after);
      case Piece::Way::in_place: break;
    }
    after.push_back(kGate);
    return add_message(sends ? Kind::send : Kind::receive, piece.transfers, after);
  }

  std::uint32_t add_loan(Ids after) {
    after.push_back(kGate);
    add_message(Kind::send, {}, after);
    return add_message(Kind::receive, {}, {}, true);
  }

  std::uint32_t add_pull(const Piece& piece, Ids after) {
    if (parcel_->from == parcel_->to) return add_copy(Kind::pull, piece.transfers, after);
    after.push_back(add_message(Kind::receive, {}, {}));
    const std::uint32_t pull = add_copy(Kind::pull, piece.transfers, after);
    add_message(Kind::send, {}, {pull}, true);
    return pull;
  }

  std::uint32_t add_packed(const Piece& piece, Ids after) {
    const Storage slot = out_.take(piece, after);
    const bool joins = last_pack_ != kGate && pack_bytes_ + piece.bytes <= kBatchBytes &&
                       tasks[last_pack_].after == after;
    if (!joins) {
      last_pack_ = add_copy(Kind::pack, {}, after);
      pack_bytes_ = 0;
    }
    pack_bytes_ += piece.bytes;
    for (const Transfer& transfer : piece.transfers) {
      tasks[last_pack_].transfers.emplace_back(transfer).to = slot;
    }
    out_.hold_until(add_message(Kind::send, {{slot, slot}}, {last_pack_}));
    return last_pack_;
  }

  std::uint32_t add_unpacked(const Piece& piece, Ids after) {
    Ids earlier_users;
    const Storage slot = reserved_.empty() ? in_.take(piece, earlier_users) : reserved_.at(&piece);
    after.push_back(add_message(Kind::receive, {{slot, slot}}, earlier_users));
    const std::uint32_t unpack = add_copy(Kind::unpack, piece.transfers, after);
    for (Transfer& transfer : tasks[unpack].transfers) transfer.from = slot;
    if (reserved_.empty()) in_.hold_until(unpack);
    return unpack;
  }

  std::uint32_t add_copy(Kind kind, const std::vector<Transfer>& transfers, const Ids& after) {
    tasks.push_back({kind, parcel_->wave, transfers, after});
    return static_cast<std::uint32_t>(tasks.size() - 1);
  }

  std::uint32_t add_message(Kind kind, const std::vector<Transfer>& transfers, const Ids& after,
                            bool is_receipt = false) {
    const int peer = (kind == Kind::send) != is_receipt ? parcel_->to : parcel_->from;
    const auto id = static_cast<std::uint32_t>(tasks.size());
    tasks.push_back({kind, parcel_->wave, transfers, after, peer, is_receipt,
                     std::exchange(last_in_line_[{kind, peer, is_receipt}], id)});
    return id;
  }

  std::span<const Parcel> parcels_;
  const Parcel* parcel_ = nullptr;
  Ring out_;
  Ring in_;
  std::map<const Piece*, Storage> reserved_;
  std::vector<Ids> ends_;  // By parcel.
  std::map<std::tuple<Kind, int, bool>, std::optional<std::uint32_t>> last_in_line_;
  std::uint32_t last_pack_ = kGate;
  std::uint64_t pack_bytes_ = 0;
};

std::uint64_t bytes_of(const Task& task) {
  std::uint64_t bytes = 0;
  for (const Transfer& transfer : task.transfers) bytes += transfer.bytes();
  return bytes;
}

// A wave's pulls, and its small unpackings, share a submission where only receipts wait for them.
// Returns the task that now does each one's work.
Ids batch_last_copies(std::vector<Task>& tasks) {
  std::vector<bool> is_awaited(tasks.size());
  for (const Task& task : tasks) {
    if (task.is_receipt) continue;
    for (const std::uint32_t earlier : task.after) is_awaited[earlier] = true;
  }
  struct Batch {
    std::optional<std::uint32_t> task;
    std::uint64_t bytes = 0;
  };
  std::map<std::pair<std::uint32_t, Kind>, Batch> batches;
  Ids heirs(tasks.size());
  std::iota(heirs.begin(), heirs.end(), 0);
  for (std::uint32_t id = 0; id < tasks.size(); ++id) {
    const Task& task = tasks[id];
    if (is_awaited[id] || (task.kind != Kind::pull && task.kind != Kind::unpack)) continue;
    Batch& batch = batches[{task.wave, task.kind}];
    const std::uint64_t bytes = task.kind == Kind::pull ? 0 : bytes_of(task);
    if (!batch.task || batch.bytes + bytes > kBatchBytes) {
      batch = {id, bytes};
      continue;
    }
    batch.bytes += bytes;
    append(tasks[*batch.task].transfers, task.transfers);
    append(tasks[*batch.task].after, task.after);
    heirs[id] = *batch.task;
  }
  return heirs;
}

// Makes one copy of contiguous ones that continue each other on both sides.
void join_neighbours(std::vector<Transfer>& unpacking) {
  const auto source_of = [](const Transfer& one) { return one.source(first_block(one).from); };
  std::ranges::sort(unpacking, {}, source_of);
  std::vector<Transfer> joined;
  for (const Transfer& next : unpacking) {
    if (!joined.empty() && is_contiguous({&next, 1}) && is_contiguous({&joined.back(), 1})) {
      Transfer& last = joined.back();
      const Block before = first_block(last);
      if (last.to == next.to && before.to + before.bytes == first_block(next).to &&
          source_of(last) + before.bytes == source_of(next)) {
        const std::uint64_t bytes = before.bytes + next.bytes();
        last = {{last.from.memory, source_of(last), bytes}, last.to, Block{0, before.to, bytes}};
        continue;
      }
    }
    joined.push_back(next);
  }
  unpacking = std::move(joined);
}

// Drops the tasks whose heir is another, and renumbers the rest.
std::vector<Task> keep_heirs(std::vector<Task> tasks, const Ids& heirs) {
  std::vector<Task> kept;
  Ids numbers;
  for (std::uint32_t id = 0; id < tasks.size(); ++id) {
    const bool stays = heirs[id] == id;
    numbers.push_back(stays ? static_cast<std::uint32_t>(kept.size()) : numbers[heirs[id]]);
    if (stays) kept.push_back(std::move(tasks[id]));
  }
  for (Task& task : kept) {
    for (std::uint32_t& earlier : task.after) earlier = numbers[earlier];
    if (task.behind) task.behind = numbers[*task.behind];
  }
  return kept;
}

}  // namespace

// Rounds are how a caller asks the planner for less at a time, so their waves share the memory.
StagingSizes::StagingSizes(const Share& share, std::span<const Piece> pieces, std::uint64_t bound) {
  std::map<std::pair<Side, std::uint32_t>, std::uint64_t> at_once;
  for (const Piece& piece : pieces) {
    if (piece.way != Piece::Way::staged) continue;
    const std::uint32_t wave = share.has_rounds ? share.parcels[piece.parcel].wave : 0;
    std::uint64_t& bytes = at_once[{piece.side, wave}];
    bytes = std::min(bytes + footprint(piece), bound / 2);
    std::uint64_t& size = piece.side == Side::source ? out : in;
    size = std::max(size, bytes);
  }
}

std::vector<Task> make_tasks(std::span<const Parcel> parcels, std::span<const Piece> pieces,
                             const Storage& staging, const StagingSizes& sizes) {
  Builder builder(parcels, staging, sizes);
  builder.reserve_slots(pieces, sizes.in);
  for (const Piece& piece : pieces) builder.add(piece);
  const Ids heirs = batch_last_copies(builder.tasks);
  std::vector<Task> tasks = keep_heirs(std::move(builder.tasks), heirs);
  for (Task& task : tasks) {
    if (task.kind == Kind::unpack) join_neighbours(task.transfers);
  }
  return tasks;
}

}  // namespace copyplan::mpi
