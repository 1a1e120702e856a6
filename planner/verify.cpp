// The verifier is written on Boost.ICL and shares no logic with the solver, so that a fault in one
// cannot hide a fault in the other.

#include "copyplan/planner/verify.hpp"

#include <boost/icl/interval_map.hpp>
#include <map>
#include <set>

#include "common/checks.hpp"
#include "copyplan/planner/directory.hpp"

namespace copyplan {
namespace {

using detail::text;
namespace icl = boost::icl;

// Elements with a nonzero tag each, as nested interval maps.
template <std::size_t Rank, std::size_t Axis = 0>
class Tagged {
  static constexpr bool kFastest = Axis + 1 == Rank;
  using Inner = std::conditional_t<kFastest, std::size_t, Tagged<Rank, Axis + 1>>;
  template <class Value>
  using Combine = std::conditional_t<kFastest, icl::inplace_max<Value>, icl::inplace_plus<Value>>;

 public:
  Tagged() = default;
  Tagged(const Box& box, std::size_t tag) { add(box, tag); }

  void add(const Box& box, std::size_t tag = 1) {
    if (box.empty()) return;
    if constexpr (kFastest) {
      map_.add(std::pair(box[Axis], tag));
    } else {
      map_.add(std::pair(box[Axis], Inner(box, tag)));
    }
  }

  // Calls `see(cell, tag)` for all of the box, with tag 0 where there is none.
  template <class See>
  void visit(Box box, const See& see) const {
    const Range whole = box[Axis];
    Index at = whole.begin;
    const auto show_gap = [&](Index end) {
      box[Axis] = {at, end};
      if (!box.empty()) see(box, std::size_t{0});
    };
    for (auto it = map_.lower_bound(whole); it != map_.end() && it->first.begin < whole.end; ++it) {
      show_gap(it->first.begin);
      box[Axis] = intersection(whole, it->first);
      if constexpr (kFastest) {
        see(box, it->second);
      } else {
        it->second.visit(box, see);
      }
      at = it->first.end;
    }
    show_gap(whole.end);
  }

  Tagged& operator+=(const Tagged& other) {
    map_ += other.map_;
    return *this;
  }
  bool operator==(const Tagged& other) const { return map_ == other.map_; }

 private:
  icl::interval_map<Index, Inner, icl::partial_absorber, std::less, Combine, icl::inter_section,
                    Range>
      map_;
};

template <std::size_t Rank>
class Verifier {
 public:
  Verifier(const Holdings& holdings, const Options& options, const Schedule& schedule)
      : holdings_(holdings), options_(options), schedule_(schedule) {
    for (const Replica& replica : holdings.replicas) {
      State& state = replicas_.emplace_back();
      state.layout = layout_of(holdings.shape, replica);
      each(replica.valid, state.layout.window(), [&](const Box& box) { state.valid.add(box); });
    }
    each(options.keep, holdings.shape.whole(), [&](const Box& box) { keep_.add(box); });
    if (options.sources) sources_.insert(options.sources->begin(), options.sources->end());
  }

  std::optional<Violation> run(std::span<const Request> requests) {
    for (const Request& request : requests) add_request(request);
    for (index_ = 0; index_ < schedule_.size() && !broken_; ++index_) {
      const Copy& copy = schedule_[index_];
      check_form(copy);
      if (!broken_) check_hazards(copy);
      if (!broken_) check_caps(copy);
    }
    for (const auto& [replica, box] : wanted_) check_served(replica, box);
    return broken_;
  }

 private:
  struct State {
    Layout layout;
    Tagged<Rank> valid;
    Tagged<Rank> writers;  // The index of the copy, plus one.
    std::vector<std::size_t> readers;
    Tagged<Rank> read;
  };

  static void each(const Ranges& ranges, const Box& bounds, const auto& see) {
    ranges.for_each([&](const Box& box) {
      if (detail::admit(box, bounds, [] { return "its bounds"; })) see(box);
    });
  }

  // Calls `see` for the parts of a box that are in the set, or for those that are not.
  static void parts(const Tagged<Rank>& set, const Box& box, bool inside, const auto& see) {
    set.visit(box, [&](const Box& cell, std::size_t tag) {
      if ((tag != 0) == inside) see(cell);
    });
  }

  // Calls `see` for the parts of a box that no replica from `first` on holds, `except` aside.
  void unheld_parts(const Box& box, std::size_t first, std::size_t except,
                    const std::function<void(const Box&)>& see) const {
    first += first == except;
    if (first >= replicas_.size()) return see(box);
    parts(replicas_[first].valid, box, false,
          [&](const Box& cell) { unheld_parts(cell, first + 1, except, see); });
  }

  void add_request(const Request& request) {
    const bool evicts = request.op == Operation::evict;
    const ReplicaId target = evicts ? request.to : request.replica;
    if (std::max(request.replica, target) >= replicas_.size()) {
      detail::invalid("there is no replica ", std::max(request.replica, target));
    }
    const auto want = [&](const Box& box) {
      wanted_.emplace_back(target, box);
      requested_.add(box);
    };
    const State& own = replicas_[request.replica];
    each(request.ranges, own.layout.window(), [&](const Box& box) {
      if (request.op == Operation::read || request.op == Operation::write) want(box);
      if (!evicts) return;
      parts(own.valid, box, true,
            [&](const Box& held) { unheld_parts(held, 0, request.replica, want); });
    });
  }

  void report(Rule rule, const auto&... cause) {
    if (!broken_) broken_ = Violation{rule, index_, text("copy ", index_, ' ', cause...)};
  }

  void check_form(const Copy& copy) {
    if (std::max(copy.from, copy.to) >= replicas_.size()) {
      return report(Rule::link, "names a replica that does not exist");
    }
    if (copy.from == copy.to) return report(Rule::link, "goes from a replica to itself");
    const Memory from = holdings_.replicas[copy.from].memory;
    const Memory to = holdings_.replicas[copy.to].memory;
    if (!holdings_.topology.link(from, to)) {
      return report(Rule::link, "needs a link from ", from, " to ", to);
    }
    if (options_.sources && !sources_.contains(copy.from)) {
      return report(Rule::link, "reads a replica that is not among the sources");
    }
    const Layout& source = replicas_[copy.from].layout;
    const Layout& target = replicas_[copy.to].layout;
    if (copy.range.empty()) return report(Rule::window, "is empty");
    if (!covers(source.window(), copy.range) || !covers(target.window(), copy.range)) {
      return report(Rule::window, "moves ", copy.range, ", which is not inside both windows");
    }
    const Strided extent = strided(copy.range, source, target);
    if (copy.from_offset != source.offset(copy.range) ||
        copy.to_offset != target.offset(copy.range) || copy.bytes != extent.bytes() ||
        copy.dims != extent.dims()) {
      return report(Rule::layout, "should have from_offset ", source.offset(copy.range),
                    ", to_offset ", target.offset(copy.range), ", bytes ", extent.bytes(),
                    " and dims ", extent.dims());
    }
    for (const std::uint32_t earlier : schedule_.after(index_)) {
      if (earlier >= index_)
        report(Rule::order, "waits for copy ", earlier, ", which is not earlier");
    }
    const std::uint64_t previous = index_ == 0 ? 0 : schedule_[index_ - 1].round;
    if (copy.round != previous && (index_ == 0 || copy.round != previous + 1)) {
      report(Rule::order, "is in round ", copy.round, ", which does not come next");
    }
  }

  [[nodiscard]] bool waits_for(std::size_t earlier) const {
    if (schedule_[earlier].round < schedule_[index_].round) return true;
    std::set<std::size_t> pending{index_};  // Waits point back, so the latest is never met again.
    while (!pending.empty() && *pending.rbegin() > earlier) {
      const auto after = schedule_.after(pending.extract(std::prev(pending.end())).value());
      if (std::ranges::find(after, earlier) != after.end()) return true;
      pending.insert(after.begin(), after.end());
    }
    return false;
  }

  void check_hazards(const Copy& copy) {
    State& source = replicas_[copy.from];
    State& target = replicas_[copy.to];
    source.writers.visit(copy.range, [&](const Box& cell, std::size_t writer) {
      if (writer != 0 && waits_for(writer - 1)) return;
      parts(source.valid, cell, false, [&](const Box& stale) {
        report(Rule::source, "reads ", stale, ", which its source does not hold by then");
      });
      if (writer != 0) report(Rule::race, "reads ", cell, " while copy ", writer - 1, " writes it");
    });
    target.writers.visit(copy.range, [&](const Box& cell, std::size_t writer) {
      if (writer != 0) report(Rule::race, "writes ", cell, ", as copy ", writer - 1, " does");
    });
    bool was_read = false;
    parts(target.read, copy.range, true, [&](const Box& /*cell*/) { was_read = true; });
    for (const std::size_t reader :
         was_read ? std::span(target.readers) : std::span<std::size_t>()) {
      if (overlaps(schedule_[reader].range, copy.range) && !waits_for(reader)) {
        report(Rule::race, "writes what copy ", reader, " reads, without waiting for it");
      }
    }
    if (!options_.overfetch) {
      parts(requested_, copy.range, false, [&](const Box& cell) {
        report(Rule::overfetch, "covers ", cell, ", which was not requested");
      });
    }
    parts(keep_, copy.range, true, [&](const Box& kept) {
      parts(target.valid, kept, true,
            [&](const Box& cell) { report(Rule::keep, "rewrites ", cell, ", which is kept"); });
    });
    target.writers.add(copy.range, index_ + 1);
    source.read.add(copy.range);
    source.readers.push_back(index_);
  }

  // A later copy can join two ranges, so a round's ranges are judged at its end.
  void check_caps(const Copy& copy) {
    if (copy.bytes > options_.max_copy_bytes) report(Rule::caps, "is longer than max_copy_bytes");
    if (copy.round > 0 && options_.overflow == Overflow::refuse) {
      report(Rule::caps, "is in a second round, though overflow is refuse");
    }
    if (++round_copies_ > options_.max_copies) report(Rule::caps, "passes max_copies in its round");
    if (Rank == 1) round_ranges_[copy.to].add(copy.range[0]);
    if (index_ + 1 < schedule_.size() && schedule_[index_ + 1].round == copy.round) return;
    std::size_t ranges = Rank == 1 ? 0 : round_copies_;
    for (const auto& [replica, set] : round_ranges_) ranges += set.iterative_size();
    if (ranges > options_.max_ranges) report(Rule::caps, "ends a round that passes max_ranges");
    round_copies_ = 0;
    round_ranges_.clear();
  }

  void check_served(ReplicaId replica, const Box& box) {
    const auto check_missing = [&](const Box& missing) {
      Index skipped = 0;
      if (options_.uninitialized == Uninitialized::skip) {
        unheld_parts(missing, 0, replica, [&](const Box& cell) { skipped += cell.size(); });
      }
      if (broken_ || skipped == missing.size()) return;
      const std::string& name = holdings_.replicas[replica].name;
      broken_ = Violation{Rule::complete, std::nullopt,
                          text("replica ", name.empty() ? text(replica) : text('"', name, '"'),
                               " still lacks elements of ", missing)};
    };
    parts(replicas_[replica].valid, box, false, [&](const Box& stale) {
      parts(replicas_[replica].writers, stale, false, check_missing);
    });
  }

  const Holdings& holdings_;
  const Options& options_;
  const Schedule& schedule_;
  std::vector<State> replicas_;
  std::set<ReplicaId> sources_;
  Tagged<Rank> keep_;
  Tagged<Rank> requested_;
  std::vector<std::pair<ReplicaId, Box>> wanted_;
  std::size_t index_ = 0;
  std::size_t round_copies_ = 0;
  std::map<ReplicaId, RangeSet> round_ranges_;
  std::optional<Violation> broken_;
};

}  // namespace

std::string_view to_string(Rule rule) {
  constexpr std::array kNames{"link", "window",    "layout", "order", "source",
                              "race", "overfetch", "keep",   "caps",  "complete"};
  return kNames.at(static_cast<std::size_t>(rule));
}

std::optional<Violation> verify(const Holdings& holdings, std::span<const Request> requests,
                                const Options& options, const Schedule& schedule) {
  switch (holdings.shape.rank()) {
    case 1: return Verifier<1>(holdings, options, schedule).run(requests);
    case 2: return Verifier<2>(holdings, options, schedule).run(requests);
    default: return Verifier<3>(holdings, options, schedule).run(requests);
  }
}

std::optional<Violation> verify(const Directory& directory, std::span<const Request> requests,
                                const Options& options, const Schedule& schedule) {
  // Only what lies in the box around the step matters, which keeps a small step quick.
  std::optional<Box> bounds;
  const auto include = [&](const Box& box) {
    const Box part = intersection(box, directory.shape().whole());
    if (!part.empty()) bounds = hull(bounds.value_or(part), part);
  };
  for (const Request& request : requests) request.ranges.for_each(include);
  for (const Copy& copy : schedule) include(copy.range);
  Box nothing = directory.shape().whole();
  nothing[0].end = 0;
  const std::vector<Replica> replicas = directory.snapshot(bounds.value_or(nothing));
  return verify(Holdings{directory.shape(), directory.topology(), replicas}, requests, options,
                schedule);
}

}  // namespace copyplan
