// Each rule about elements is one question about whole lists of boxes. Only when the answer is bad
// does a bisection look for the first copy at fault.

#include "copyplan/planner/verify.hpp"

#include <set>

#include "common/fail.hpp"
#include "verifier/facts.hpp"
#include "verifier/waits.hpp"

namespace copyplan {
namespace detail::verifier {
namespace {

// Parts of copies, in the order of the copies.
struct Parts {
  void add(std::size_t copy, const Box& box) {
    copies.push_back(copy);
    boxes.add(box);
  }

  std::vector<std::size_t> copies;
  Boxes boxes;
};

struct Fault {
  std::size_t place;  // In the list that was searched.
  Box elements;
};

// The member that ends the shortest beginning of the list in which `find` finds elements.
std::optional<Fault> first_fault(BoxSpan list,
                                 const std::function<std::optional<Box>(BoxSpan)>& find) {
  std::optional<Box> elements = list.empty() ? std::nullopt : find(list);
  if (!elements) return std::nullopt;
  std::size_t good = 0;
  std::size_t bad = list.size();
  while (bad - good > 1) {
    const std::size_t middle = (good + bad) / 2;
    if (const std::optional<Box> found = find(list.subspan(0, middle))) {
      bad = middle;
      elements = found;
    } else {
      good = middle;
    }
  }
  return Fault{good, *elements};
}

std::optional<Box> find_overlap(BoxSpan list) {
  const BoxIndex index(list);
  std::optional<Box> common;
  for (std::size_t i = 0; i < list.size() && !common; ++i) {
    index.any_of(list[i], [&](std::size_t other) {
      if (other != i) common = intersection(list[i], list[other]);
      return other != i;
    });
  }
  return common;
}

class Verifier {
 public:
  Verifier(const Facts& facts, const Options& options, const Schedule& schedule)
      : facts_(facts), options_(options), schedule_(schedule) {
    if (options.sources) sources_.insert(options.sources->begin(), options.sources->end());
  }

  std::optional<Violation> run() {
    // The later checks stop where these do, and see no copy that is malformed.
    for (const Copy& copy : schedule_) {
      check_form(well_formed_, copy);
      if (broken_) break;
      traffic_[copy.from].reads.add(well_formed_, copy.range);
      traffic_[copy.to].writes.add(well_formed_, copy.range);
      check_caps(well_formed_, copy);
      ++well_formed_;
      if (broken_) break;
    }
    const BoxIndex keep(facts_.keep.span());
    for (const auto& [id, traffic] : traffic_) {
      check_hazards(facts_.parties.at(id), traffic);
      check_keep(facts_.parties.at(id), traffic.writes, keep);
    }
    if (!options_.overfetch) check_overfetch();
    if (!broken_) check_complete();
    return broken_;
  }

 private:
  struct Traffic {
    Parts reads;
    Parts writes;
  };

  // A read and a write of one replica that have elements in common.
  struct Clash {
    std::size_t later;
    std::size_t earlier;
    bool is_read_first;

    auto operator<=>(const Clash&) const = default;
  };

  // Keeps the violation of the earliest copy, and of its earliest rule.
  void report(Rule rule, std::size_t copy, const auto&... cause) {
    if (broken_ && std::pair(*broken_->copy, broken_->rule) <= std::pair(copy, rule)) return;
    broken_ = Violation{rule, copy, text("copy ", copy, ' ', cause...)};
  }

  void check_form(std::size_t index, const Copy& copy) {
    const auto source = facts_.parties.find(copy.from);
    const auto target = facts_.parties.find(copy.to);
    if (source == facts_.parties.end() || target == facts_.parties.end()) {
      return report(Rule::link, index, "names a replica that does not exist");
    }
    if (source == target) return report(Rule::link, index, "goes from a replica to itself");
    const Memory from = source->second.memory;
    const Memory to = target->second.memory;
    if (!facts_.topology.link(from, to)) {
      return report(Rule::link, index, "needs a link from ", from, " to ", to);
    }
    if (options_.sources && !sources_.contains(copy.from)) {
      return report(Rule::link, index, "reads a replica that is not among the sources");
    }
    check_placement(index, copy, source->second.layout, target->second.layout);
    for (const std::uint32_t earlier : schedule_.after(index)) {
      if (earlier < index) continue;
      report(Rule::order, index, "waits for copy ", earlier, ", which is not earlier");
    }
    if (copy.round != round_ && (index == 0 || copy.round != round_ + 1)) {
      report(Rule::order, index, "is in round ", copy.round, ", which does not come next");
    }
  }

  void check_placement(std::size_t index, const Copy& copy, const Layout& from, const Layout& to) {
    if (copy.range.empty()) return report(Rule::window, index, "is empty");
    if (!covers(from.window(), copy.range) || !covers(to.window(), copy.range)) {
      return report(Rule::window, index, "moves ", copy.range,
                    ", which is not inside both windows");
    }
    const Strided shape = strided(copy.range, from, to);
    if (copy.from_offset != from.offset(copy.range) || copy.to_offset != to.offset(copy.range) ||
        copy.bytes != shape.bytes() || copy.dims != shape.dims()) {
      report(Rule::layout, index, "should have from_offset ", from.offset(copy.range),
             ", to_offset ", to.offset(copy.range), ", bytes ", shape.bytes(), " and dims ",
             shape.dims());
    }
  }

  // A read may take elements from any write of its source that it waits for. What it shares with
  // any other write must be there from the start, and that write must wait for the read.
  void check_hazards(const Party& party, const Traffic& traffic) {
    BoxSpan writes = traffic.writes.boxes.span();
    if (const std::optional<Fault> twice = first_fault(writes, find_overlap)) {
      report(Rule::race, traffic.writes.copies[twice->place], "writes ", twice->elements,
             ", as an earlier copy does");
      writes = writes.subspan(0, twice->place);
    }
    check_held(traffic.reads, {party.valid.span(), writes});

    const BoxSpan boxes = schedule_.boxes();
    std::vector<std::pair<std::size_t, std::size_t>> unfed;  // Reads, with the write of each.
    for (const auto& [later, earlier, is_read_first] : clashes(traffic, writes)) {
      const bool is_ordered = waits_.is_ordered(earlier, later);
      if (is_read_first) {
        unfed.emplace_back(earlier, later);
        if (is_ordered) continue;
        report(Rule::race, later, "writes what copy ", earlier, " reads, without waiting for it");
      } else if (!is_ordered) {
        unfed.emplace_back(later, earlier);
        report(Rule::race, later, "reads ", intersection(boxes[later], boxes[earlier]),
               " while copy ", earlier, " writes it");
      }
    }
    std::ranges::sort(unfed);
    Parts early;
    for (const auto& [read, write] : unfed)
      early.add(read, intersection(boxes[read], boxes[write]));
    check_held(early, {party.valid.span()});
  }

  static std::vector<Clash> clashes(const Traffic& traffic, BoxSpan writes) {
    std::vector<Clash> found;
    const BoxSpan reads = traffic.reads.boxes.span();
    if (reads.empty() || writes.empty()) return found;
    const BoxIndex index(writes);
    for (std::size_t i = 0; i < reads.size(); ++i) {
      const std::size_t read = traffic.reads.copies[i];
      index.any_of(reads[i], [&](std::size_t place) {
        const std::size_t write = traffic.writes.copies[place];
        found.push_back({std::max(read, write), std::min(read, write), read < write});
        return false;
      });
    }
    std::ranges::sort(found);
    return found;
  }

  void check_held(const Parts& reads, const std::vector<BoxSpan>& held) {
    const auto find = [&](BoxSpan some) { return find_elements({some}, held); };
    if (const std::optional<Fault> stale = first_fault(reads.boxes.span(), find)) {
      report(Rule::source, reads.copies[stale->place], "reads ", stale->elements,
             ", which its source does not hold by then");
    }
  }

  void check_keep(const Party& party, const Parts& writes, const BoxIndex& keep) {
    const auto find = [&](BoxSpan some) {
      return find_elements({some, keep.near(some.bounds()).span(), party.valid.span()}, {});
    };
    if (const std::optional<Fault> kept = first_fault(writes.boxes.span(), find)) {
      report(Rule::keep, writes.copies[kept->place], "rewrites ", kept->elements,
             ", which is kept");
    }
  }

  // An evict requests only those elements of its ranges that its replica alone holds.
  void check_overfetch() {
    const auto find = [&](BoxSpan some) {
      std::optional<Box> found = find_elements({some}, {facts_.requested.span()});
      if (found || facts_.evict == nullptr) return found;
      found = find_elements({some}, {facts_.parties.at(facts_.evict->replica).valid.span()});
      return found ? found : find_elements({some, facts_.held.span()}, {});
    };
    if (const auto extra = first_fault(schedule_.boxes().subspan(0, well_formed_), find)) {
      report(Rule::overfetch, extra->place, "covers ", extra->elements,
             ", which was not requested");
    }
  }

  // A later copy can join two ranges, so a round's ranges are judged once the next has begun.
  void check_caps(std::size_t index, const Copy& copy) {
    if (copy.round != round_) end_round(index - 1);
    round_ = copy.round;
    written_.emplace_back(copy.to, copy.range[0]);
    if (copy.bytes > options_.max_copy_bytes) {
      report(Rule::caps, index, "is longer than max_copy_bytes");
    }
    if (copy.round > 0 && options_.overflow == Overflow::refuse) {
      report(Rule::caps, index, "is in a second round, though overflow is refuse");
    }
    if (written_.size() > options_.max_copies) {
      report(Rule::caps, index, "passes max_copies in its round");
    }
    if (index + 1 == schedule_.size()) end_round(index);
  }

  void end_round(std::size_t last_copy) {
    std::size_t ranges = written_.size();
    if (ranges > options_.max_ranges && schedule_.boxes().rank() == 1) {
      std::ranges::sort(written_);
      for (std::size_t i = 1; i < written_.size(); ++i) {
        const auto& [replica, range] = written_[i - 1];
        if (replica == written_[i].first && range.end >= written_[i].second.begin) --ranges;
      }
    }
    if (ranges > options_.max_ranges) {
      report(Rule::caps, last_copy, "ends a round that passes max_ranges");
    }
    written_.clear();
  }

  void check_complete() {
    const BoxIndex held(facts_.held.span());
    for (const auto& [id, party] : facts_.parties) {
      const BoxSpan requested = party.requested.span();
      if (requested.empty()) continue;
      const ReplicaId target = facts_.evict != nullptr ? facts_.evict->to : id;
      std::vector<BoxSpan> due{requested};
      std::vector<BoxSpan> served{facts_.parties.at(target).valid.span(),
                                  traffic_[target].writes.boxes.span()};
      if (facts_.evict != nullptr) {
        due.push_back(party.valid.span());
        served.push_back(facts_.held.span());
      }
      std::optional<Box> lacking = find_elements(due, served);
      if (lacking && facts_.evict == nullptr && options_.uninitialized == Uninitialized::skip) {
        lacking = find_elements({requested, held.near(requested.bounds()).span()}, served);
      }
      if (!lacking) continue;
      const std::string& name = facts_.parties.at(target).name;
      broken_ = Violation{Rule::complete, std::nullopt,
                          text("replica ", name.empty() ? text(target) : text('"', name, '"'),
                               " still lacks elements of ", *lacking)};
      return;
    }
  }

  const Facts& facts_;
  const Options& options_;
  const Schedule& schedule_;
  std::set<ReplicaId> sources_;
  Waits waits_{schedule_};
  std::map<ReplicaId, Traffic> traffic_;
  std::size_t well_formed_ = 0;  // The number of copies that have passed `check_form`.
  std::uint32_t round_ = 0;      // That of the last of them.
  std::vector<std::pair<ReplicaId, Range>> written_;  // By the copies of that round.
  std::optional<Violation> broken_;
};

}  // namespace
}  // namespace detail::verifier

std::string_view to_string(Rule rule) {
  constexpr std::array kNames{"link", "window",    "layout", "order", "source",
                              "race", "overfetch", "keep",   "caps",  "complete"};
  return kNames.at(static_cast<std::size_t>(rule));
}

std::optional<Violation> verify(const Holdings& holdings, std::span<const Request> requests,
                                const Options& options, const Schedule& schedule) {
  const detail::verifier::Facts facts(holdings, requests, options, schedule);
  return detail::verifier::Verifier(facts, options, schedule).run();
}

std::optional<Violation> verify(const Directory& directory, std::span<const Request> requests,
                                const Options& options, const Schedule& schedule) {
  const detail::verifier::Facts facts(directory, requests, options, schedule);
  return detail::verifier::Verifier(facts, options, schedule).run();
}

}  // namespace copyplan
