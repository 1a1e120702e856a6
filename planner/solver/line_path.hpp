#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "solver/sources.hpp"
#include "solver/survey.hpp"

namespace copyplan::detail {

/// One copy of a 1D schedule.
struct Stretch {
  Index begin;
  Index end;
  ReplicaId source;
};

/// The number of separate ranges that ascending stretches write.
inline std::size_t count_ranges(std::span<const Stretch> stretches) {
  std::size_t count = stretches.size();
  for (std::size_t i = 1; i < stretches.size(); ++i) {
    count -= stretches[i - 1].end == stretches[i].begin;
  }
  return count;
}

/// Caps that a `LinePath` keeps exactly, each by a dimension of its search. Zero is no cap.
struct Limits {
  std::size_t copies = 0;
  std::size_t ranges = 0;
};

/// The best 1D schedule, as a shortest path: at each segment the path is idle or copies from one
/// source. Time is linear in segments times holders times the limits.
///
/// A `Scorer` prices the steps of a path: `per_range(begin)` and `per_copy(begin)` for starting
/// one, `opening(price)` for a source's latency, and `moving(price, bytes)`. Its `kNever` is the
/// score of what cannot be.
template <class Scorer>
class LinePath {
 public:
  using Score = typename Scorer::Score;

  /// Returns the path's score. If no path keeps the limits, it is at least `Scorer::kNever`.
  template <bool Limited = false>
  Score find(std::span<const Segment> segments, const Sources& sources, const Scorer& scorer,
             std::vector<Stretch>& out, Limits limits = {}) {
    // A layer holds the best paths with at most so many copies and ranges. Starting a copy or a
    // range comes from a lower layer.
    const std::size_t row = Limited ? limits.ranges + 1 : 1;
    const std::size_t layers = Limited ? (limits.copies + 1) * row : 1;
    const std::size_t copy_step = Limited && limits.copies > 0 ? row : 0;
    const std::size_t range_step = Limited && limits.ranges > 0 ? 1 : 0;
    start(sources, segments.size(), layers);

    for (std::size_t i = 0; i < segments.size(); ++i) {
      const Segment& segment = segments[i];
      const bool joined = i > 0 && segments[i - 1].end == segment.begin;
      list_offers(segment, i, joined, sources, scorer, layers);
      const Score per_copy = scorer.per_copy(segment.begin);
      const Score per_range = scorer.per_range(segment.begin);
      for (std::size_t layer = 0; !joined && layer < layers; ++layer) {
        ends_[layer] = {better(ends_[layer].idle, ends_[layer].writing), kNoPath};
      }
      for (std::size_t layer = layers; layer-- > 0;) {
        Path entry = kNoPath;
        if (layer >= copy_step) {
          entry = ends_[layer - copy_step].writing;
          if (layer % row >= range_step) {
            const Path& idle = ends_[layer - copy_step - range_step].idle;
            entry = better(entry, {idle.score + per_range, idle.last});
          }
        }
        End& end = ends_[layer];
        end.idle = segment.needed ? kNoPath : better(end.idle, end.writing);
        end.writing = write(i, layer, layers, {entry.score + per_copy, entry.last});
      }
    }

    const Path best = better(ends_.back().idle, ends_.back().writing);
    out.clear();
    if (!(best.score < Scorer::kNever)) return best.score;
    for (std::uint32_t at = best.last; at != kNone; at = copies_[at].previous) {
      out.push_back(
          {segments[copies_[at].first].begin, segments[at / layers].end, copies_[at].source});
    }
    std::ranges::reverse(out);
    return best.score;
  }

 private:
  static constexpr std::uint32_t kNone = ~std::uint32_t{0};

  struct Link {  // A path's copy that ends with some segment, and the copy before it.
    std::uint32_t first;
    std::uint32_t previous;
    ReplicaId source;
  };
  struct Path {
    Score score;
    std::uint32_t last;
  };
  struct End {  // The best paths that leave the latest segment alone, and that write it.
    Path idle;
    Path writing;
  };
  struct Open {  // The best path whose last copy, from one source, may still grow.
    Score score;
    Link copy;
  };
  struct Offer {
    Score opening;
    Score moving;
    Open* open;
    ReplicaId source;
    bool continues;
  };
  static constexpr Path kNoPath{Scorer::kNever, kNone};

  static Path better(const Path& a, const Path& b) { return b.score < a.score ? b : a; }

  void start(const Sources& sources, std::size_t segments, std::size_t layers) {
    const std::size_t lanes = sources.present.size();
    next_segments_.assign(lanes, 0);
    grow_to(offers_, lanes);
    grow_to(open_, lanes * layers);
    grow_to(copies_, segments * layers);
    ends_.assign(layers, {{Score{}, kNone}, kNoPath});
  }

  void list_offers(const Segment& segment, std::size_t i, bool joined, const Sources& sources,
                   const Scorer& scorer, std::size_t layers) {
    const Index bytes = (segment.end - segment.begin) * sources.unit_bytes;
    offer_count_ = 0;
    sources.sets.for_each(segment.sources, [&](ReplicaId id) {
      const Price& price = sources.price(id);
      if (!price.exists()) return;
      const std::size_t lane = sources.present.place(id);
      offers_[offer_count_++] = {scorer.opening(price), scorer.moving(price, bytes),
                                 &open_[lane * layers], id, joined && next_segments_[lane] == i};
      next_segments_[lane] = i + 1;
    });
  }

  Path write(std::size_t i, std::size_t layer, std::size_t layers, const Path& entry) {
    Path best{Scorer::kNever, static_cast<std::uint32_t>(i * layers + layer)};
    for (const Offer& offer : std::span(offers_.data(), offer_count_)) {
      Open& open = offer.open[layer];
      const Score anew = entry.score + offer.opening;
      if (!offer.continues || anew < open.score) {
        open = {anew, {static_cast<std::uint32_t>(i), entry.last, offer.source}};
      }
      open.score = open.score + offer.moving;
      if (open.score < best.score) {
        best.score = open.score;
        copies_[best.last] = open.copy;
      }
    }
    return best;
  }

  std::vector<End> ends_;
  std::vector<Open> open_;
  std::vector<Link> copies_;
  std::vector<std::size_t>
      next_segments_;  // For each source, the one after the latest that it held.
  std::vector<Offer> offers_;
  std::size_t offer_count_ = 0;
};

}  // namespace copyplan::detail
