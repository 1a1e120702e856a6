#include "own_reads.hpp"

#include "common/fail.hpp"
#include "share.hpp"

namespace copyplan::mpi {
namespace {

struct Ask {
  std::uint64_t array = 0;
  std::uint64_t ends = 0;  // A digest of the two replicas' placements.
  Copy copy;
};

std::uint64_t digest_of_ends(const Copy& copy, std::span<const MpiPlacement> placements) {
  Digest digest;
  for (const ReplicaId id : {copy.from, copy.to}) {
    if (id >= placements.size()) detail::invalid("replica ", id, " has no placement");
    digest.add(placements[id]);
  }
  return digest.value();
}

void check_end(const Schedule& schedule, ReplicaId id, const MpiPlacement& placement, int ranks) {
  check_rank(id, placement, ranks);
  const Layout* const planned = schedule.layout(id);
  if (planned != nullptr && *planned != placement.layout) {
    detail::fail(ErrorCode::stale_schedule, "replica ", id,
                 " is placed with another layout than the schedule was planned for");
  }
}

// The copies, each in a round after all that it waits for. Unlike a wait, a round does not name
// copies that the other ranks lack.
std::vector<Copy> in_rounds(const Schedule& schedule) {
  if (schedule.rounds() > 1) detail::invalid("its own reads must be in one round");
  std::vector<Copy> copies(schedule.begin(), schedule.end());
  for (std::size_t i = 0; i < copies.size(); ++i) {
    for (const std::uint32_t earlier : schedule.after(i)) {
      copies[i].round = std::max(copies[i].round, copies.at(earlier).round + 1);
    }
  }
  return copies;
}

}  // namespace

Communicator::Letters OwnReads::ask(std::span<const MpiArray> own, int rank, int ranks) {
  Communicator::Letters letters;
  for (const auto& [schedule, placements] : own) {
    for (const Copy& copy : copies_.emplace_back(in_rounds(schedule))) {
      const Ask asked{copies_.size() - 1, digest_of_ends(copy, placements), copy};
      check_end(schedule, copy.from, placements[copy.from], ranks);
      check_end(schedule, copy.to, placements[copy.to], ranks);
      if (placements[copy.to].rank != rank) {
        detail::invalid("its own reads write to replica ", copy.to, " of another rank");
      }
      const int source = placements[copy.from].rank;
      if (source == rank) continue;
      if (copy.round > 0) {
        detail::invalid("its own reads from other ranks must not wait for other copies");
      }
      write(letters[source], asked);
    }
  }
  return letters;
}

std::vector<MpiArray> OwnReads::join(std::span<const MpiArray> own,
                                     const Communicator::Letters& asked) {
  for (const auto& [peer, letter] : asked) {
    for (const auto& [array, ends, copy] : read<Ask>(letter)) {
      if (ends != digest_of_ends(copy, own[array].placements)) {
        detail::invalid("it and rank ", peer, " disagree on the rank or layout of replica ",
                        copy.from, " or ", copy.to);
      }
      copies_[array].push_back(copy);
    }
  }
  schedules_.resize(own.size());
  placements_.resize(own.size());
  std::vector<MpiArray> arrays;
  for (std::size_t array = 0; array < own.size(); ++array) {
    std::map<ReplicaId, ReplicaId> new_ids;
    for (const Copy& copy : copies_[array]) new_ids.insert({{copy.from, 0}, {copy.to, 0}});
    for (auto& [id, new_id] : new_ids) {
      new_id = static_cast<ReplicaId>(placements_[array].size());
      placements_[array].push_back(own[array].placements[id]);
    }
    std::multimap<std::uint32_t, Copy> by_round;
    for (const Copy& copy : copies_[array]) by_round.emplace(copy.round, copy);
    for (auto& [round, copy] : by_round) {
      copy.from = new_ids[copy.from];
      copy.to = new_ids[copy.to];
      schedules_[array].add(copy);
    }
    arrays.push_back({schedules_[array], placements_[array]});
  }
  return arrays;
}

}  // namespace copyplan::mpi
