#include "solver/line_solver.hpp"

namespace copyplan::detail {
namespace {

// `a` if the flag is 1 and `b` if it is 0, without a branch, which could not be predicted here.
std::uint64_t select(std::uint64_t flag, std::uint64_t a, std::uint64_t b) {
  return b ^ ((a ^ b) & (0 - flag));
}

// Without bridging, where one source holds everything and none is cheaper, there is nothing to
// choose: the copies are the segments, joined where they touch.
std::span<const Stretch> join_segments(std::span<const Segment> segments, ReplicaId source,
                                       std::vector<Stretch>& room) {
  grow_to(room, segments.size());
  Stretch* last = room.data();
  Range open{segments.front().begin, segments.front().begin};
  for (const Segment& segment : segments) {
    if (segment.begin != open.end) {
      *last++ = {open.begin, open.end, source};
      open.begin = segment.begin;
    }
    open.end = segment.end;
  }
  *last = {open.begin, open.end, source};
  return {room.data(), last + 1};
}

// The same shortest path as `LinePath`, for the usual plan: no bridging, a few sources, and copies
// under a quarter of a millisecond each. Every source has a lane, and all lanes are stepped at
// every segment in 64-bit arithmetic, so that no branch depends on who holds what.
template <std::size_t Count, bool Wide>
class Lanes {
 public:
  // False if the costs need more than 64 bits.
  bool load(const Sources& sources, Index length_bits) {
    const std::span<const ReplicaId> linked = sources.linked();
    Cost largest = 0;
    for (std::size_t lane = 0; lane < Count; ++lane) {
      const ReplicaId id = linked[std::min(lane, linked.size() - 1)];
      const Price& price = sources.price(id);
      largest |= price.latency | price.moving(length_bits * sources.unit_bytes);
      ids_[lane] = id;
      if constexpr (!Wide) bits_[lane] = Holders{1} << id;
      latency_[lane] = static_cast<std::uint64_t>(price.latency) << kLaneBits | lane;
      per_element_[lane] = price.per_byte * sources.unit_bytes << kLaneBits;
    }
    return largest >> (kFarBits - kLaneBits - 1) == 0;
  }

  // Writes the copies so that they end at `out`, and returns where they begin.
  Stretch* solve(std::span<Segment> segments, const HolderSets& sets, Stretch* out) const {
    std::array<std::uint64_t, Count> open{};
    std::uint64_t best = 0;
    Index at = ~Index{0};
    for (Segment& segment : segments) {
      // Costs are kept relative to the best path, which bounds them. A gap closes every lane.
      const std::uint64_t shift = segment.begin == at ? 0 - (best & ~kLaneMask) : kFar;
      const Index length = segment.end - segment.begin;
      unsigned open_lanes = 0;
      best = kFar;
#pragma GCC unroll 8
      for (std::size_t step = 0; step < Count; ++step) {
        const std::size_t lane = Count - 1 - step;
        const std::uint64_t going_on = open[lane] + shift;
        open_lanes = 2 * open_lanes + (going_on <= latency_[lane]);
        const std::uint64_t cost = std::min(going_on, latency_[lane]) + length * per_element_[lane];
        const std::uint64_t absent = Wide ? !sets.contains(segment.sources, ids_[lane])
                                          : (segment.sources & bits_[lane]) == 0;
        open[lane] = cost + (absent << (kFarBits + 1));
        best = std::min(best, open[lane]);
      }
      segment.best_lane = static_cast<std::uint8_t>(best & kLaneMask);
      segment.open_lanes = static_cast<std::uint8_t>(open_lanes);
      at = segment.end;
    }

    // Walking back, a copy's place is rewritten at each of its segments, and kept at its first.
    std::uint64_t going_on = 0;
    std::uint64_t lane = 0;
    Index end = 0;
    for (const Segment* segment = segments.data() + segments.size();
         segment-- != segments.data();) {
      lane = select(going_on, lane, segment->best_lane);
      end = select(going_on, end, segment->end);
      out[-1] = {segment->begin, end, ids_[lane]};
      going_on = segment->open_lanes >> lane & 1U;
      out -= 1 - going_on;
    }
    return out;
  }

 private:
  // The low bits of a cost name its lane, so one minimum finds both.
  static constexpr int kLaneBits = 3;
  static constexpr std::uint64_t kLaneMask = (1U << kLaneBits) - 1;
  static constexpr int kFarBits = 62;
  static constexpr std::uint64_t kFar = std::uint64_t{1} << kFarBits;

  std::array<ReplicaId, Count> ids_;
  std::array<Holders, Count> bits_;
  std::array<std::uint64_t, Count> latency_;
  std::array<std::uint64_t, Count> per_element_;
};

template <std::size_t Count, bool Wide>
std::span<const Stretch> solve_in_lanes(Survey& survey, const Sources& sources,
                                        std::vector<Stretch>& room) {
  Lanes<Count, Wide> lanes;
  if (!lanes.load(sources, survey.length_bits)) return {};
  const std::span<Segment> segments = survey.segments();
  grow_to(room, segments.size());
  Stretch* const end = room.data() + segments.size();
  return {lanes.solve(segments, sources.sets, end), end};
}

}  // namespace

std::span<const Stretch> LineSolver::solve(Survey& survey, const Sources& sources,
                                           const Tariff& tariff) {
  const std::size_t count = sources.linked().size();
  const bool is_wide = sources.sets.is_wide();
  if (!tariff.bridging && survey.holding_all != 0) {
    const Sources::Offer best = sources.cheapest(survey.holding_all, 1);
    if (best.cost < kNever &&
        (sources.is_uniform() || sources.price(best.source) == sources.floor())) {
      return join_segments(survey.segments(), best.source, stretches_);
    }
  }
  if (!tariff.bridging && count <= (is_wide ? 3 : 8)) {
    const auto found = is_wide      ? solve_in_lanes<3, true>(survey, sources, stretches_)
                       : count <= 2 ? solve_in_lanes<2, false>(survey, sources, stretches_)
                       : count <= 3 ? solve_in_lanes<3, false>(survey, sources, stretches_)
                                    : solve_in_lanes<8, false>(survey, sources, stretches_);
    if (!found.empty()) return found;
  }
  path_.find(survey.segments(), sources, Scorer{tariff}, stretches_);
  return stretches_;
}

}  // namespace copyplan::detail
