#include <map>

#include "schedule_writer.hpp"
#include "solver/sources.hpp"
#include "tags/tag_log.hpp"

namespace copyplan::detail {
namespace {

// The parts of a box by their latest writer, and those that have none, in order.
std::vector<Box> parts_by_producer(const Box& box, const Uses<Tag>& uses) {
  std::map<Tag, Region> produced;
  Region rest(box);
  for_each_rival(uses, box, false, [&](const Use<Tag>& use) {
    Region& part = produced[use.mark];
    part = united(part, intersection(rest, use.region));
    rest = difference(rest, use.region);
  });
  std::vector<Box> parts(rest.begin(), rest.end());
  for (const auto& [tag, part] : produced) parts.insert(parts.end(), part.begin(), part.end());
  std::ranges::sort(parts);
  return parts;
}

struct Parts {
  std::vector<Move> moves;
  std::vector<std::uint32_t> rounds;
  std::vector<Wait> waits;
};

Parts cut_copies(const Schedule& schedule, const TagLog& log) {
  Parts parts;
  std::vector<std::uint32_t> firsts{0};  // Of each copy's parts.
  for (const CopyGroup& group : schedule.groups()) {
    for (std::size_t i = 0; i < group.boxes.size(); ++i) {
      for (const Box& box : parts_by_producer(group.boxes[i], log.uses_of(group.from))) {
        const auto index = static_cast<std::uint32_t>(parts.moves.size());
        if (index == kMaxCopies) ScheduleWriter::refuse_copy_count();
        parts.moves.push_back({box, group.from, group.to});
        parts.rounds.push_back(group.round);
        for (const std::uint32_t earlier : schedule.after(group.first + i)) {
          // Waiting for a copy also waits for all that it waits for, whichever elements those have.
          const bool leads_on = !schedule.after(earlier).empty();
          for (std::uint32_t part = firsts[earlier]; part < firsts[earlier + 1]; ++part) {
            if (leads_on || overlaps(parts.moves[part].box, box))
              parts.waits.push_back({index, part});
          }
        }
      }
      firsts.push_back(static_cast<std::uint32_t>(parts.moves.size()));
    }
  }
  return parts;
}

// When the last part ends, if each memory sends one and receives one at a time.
Cost finish_of(const Parts& parts, const State& state) {
  std::map<Memory, Cost> sent;
  std::map<Memory, Cost> received;
  std::vector<Cost> ends;
  Cost finish = 0;
  Cost round_start = 0;
  auto wait = parts.waits.begin();
  for (std::size_t i = 0; i < parts.moves.size(); ++i) {
    const Move& move = parts.moves[i];
    if (i > 0 && parts.rounds[i] != parts.rounds[i - 1]) round_start = finish;
    Cost& sender = sent[state.slots[move.from].site.memory];
    Cost& receiver = received[state.slots[move.to].site.memory];
    Cost start = std::max({round_start, sender, receiver});
    for (; wait != parts.waits.end() && wait->copy == i; ++wait)
      start = std::max(start, ends[wait->after]);
    ends.push_back(start + cost_of(state, move));
    sender = ends.back();
    receiver = ends.back();
    finish = std::max(finish, ends.back());
  }
  return finish;
}

}  // namespace

Schedule cut_at_producers(const Schedule& schedule, const State& state, const TagLog& log) {
  const Parts parts = cut_copies(schedule, log);
  if (parts.moves.size() == schedule.size()) return schedule;
  Roster parties;
  parties.clear(state.slots.size());
  Cost cost = 0;
  for (const Move& move : parts.moves) {
    parties.insert(move.from);
    parties.insert(move.to);
    cost += cost_of(state, move);
  }
  parties.sort();

  Schedule cut;
  ScheduleWriter writer(cut, state, {}, false, parts.moves.size(), parts.waits.size(),
                        parties.ids());
  writer.add_moves(parts.moves, parts.rounds);
  for (const auto [copy, earlier] : parts.waits) writer.add_wait(copy, earlier);
  writer.finish({schedule.bytes(), cost, finish_of(parts, state), false});
  ScheduleAccess::effect(cut) = ScheduleAccess::effect(schedule);
  return cut;
}

}  // namespace copyplan::detail
