#include "solver/survey.hpp"

#include "common/prefetch.hpp"

namespace copyplan::detail {

void Survey::take(const State& state, const Task& task, bool bridging) {
  segment_count_ = 0;
  pieces_.clear();
  present = fresh = length_bits = 0;
  any_needed = false;
  unheld.reset();
  if (task.wanted.empty()) return;

  const bool allows_more = task.overfetch || !task.also_allowed.empty() || !task.keep.empty();
  if (!task.pins.empty() || (bridging && allows_more)) {
    take_overlay(state, task, bridging);
  } else if (bridging || task.gained != nullptr || sets_.is_wide()) {
    for (const Box& box : task.wanted) take_zone(state, task, box, kWanted | bridging * kAllowed);
  } else if (state.shape.rank() == 1) {
    take_missing_segments(state, task);
  } else {
    take_missing_pieces(state, task);
  }
}

Segment* Survey::room_for(std::size_t count) {
  if (segment_count_ + count > segments_.size()) [[unlikely]] {
    segments_.resize(segment_count_ + segment_count_ / 2 + count);
  }
  return segments_.data() + segment_count_;
}

// The default case in 1D. Every run is written out, and only the needed ones are counted.
void Survey::take_missing_segments(const State& state, const Task& task) {
  const Holders self = sets_.only(task.to);
  bool any_unheld = false;
  for (const Box& box : task.wanted) {
    state.holders.visit_leaves(box[0], [&](const Run<Holders>* run, Range part) {
      Segment* out = room_for(Node::kMaxSize);
      Holders sources = 0;
      Holders least = ~Holders{0};
      Index lengths = 0;
      for (Index begin = part.begin; begin < part.end; begin = run++->end) {
        const Holders held = run->value;
        const Index end = std::min(run->end, part.end);
        const Holders offered = (held & self) != 0 ? 0 : held;
        prefetch_past(out);
        *out = {begin, end, held, true, 0, 0};
        out += offered != 0;
        sources |= offered;
        least = std::min(least, held);
        lengths |= end - begin;
      }
      segment_count_ = static_cast<std::size_t>(out - segments_.data());
      present |= sources;
      length_bits |= lengths;
      any_unheld |= least == 0;
    });
    if (any_unheld && !unheld) [[unlikely]] {
      state.holders.visit(box, [&](const Box& cell, Holders held) {
        if (held == 0 && !unheld) unheld = cell;
      });
    }
  }
  any_needed = segment_count_ > 0;
}

// The default case in 2D and 3D.
void Survey::take_missing_pieces(const State& state, const Task& task) {
  const Holders self = sets_.only(task.to);
  for (const Box& box : task.wanted) {
    state.holders.visit(box, [&](const Box& cell, Holders held) {
      if ((held & self) != 0) return;
      if (held != 0) {
        Piece& piece = pieces_.emplace_back();  // In place: a copy would stall on these stores.
        piece.box = cell, piece.sources = held, piece.needed = true;
        present |= held;
      } else if (!unheld) {
        unheld = cell;
      }
    });
  }
  any_needed = !pieces_.empty();
}

void Survey::take_overlay(const State& state, const Task& task, bool bridging) {
  Box bounds = task.wanted.front();
  for (const Box& box : task.wanted) bounds = hull(bounds, box);
  RunMap roles(state.shape.rank(), memory_);
  const auto mark = [&](const Box& box, RunMap::Value role) {
    if (overlaps(box, bounds)) roles.update(intersection(box, bounds), ~RunMap::Value{0}, role);
  };
  if (bridging) {
    if (task.overfetch) mark(bounds, kAllowed);
    for (const Box& box : task.also_allowed) mark(box, kAllowed);
    for (const Box& box : task.keep) mark(box, kKept);
  }
  for (const Box& box : task.wanted) mark(box, kWanted | bridging * kAllowed);
  for (const Pin& pin : task.pins) mark(pin.box, (pin.source + RunMap::Value{1}) << kPinShift);
  roles.visit(bounds, [&](const Box& zone, RunMap::Value role) {
    if ((role & (kWanted | kAllowed)) != 0) take_zone(state, task, zone, role);
  });
}

void Survey::take_zone(const State& state, const Task& task, const Box& zone, RunMap::Value role) {
  const auto take_part = [&](const Box& part, Holders gained) {
    state.holders.visit(part, [&](const Box& cell, Holders held) {
      const bool has_it = sets_.contains(held, task.to);
      const bool needed = !has_it && (role & kWanted) != 0;
      if (!needed && ((role & kAllowed) == 0 || (has_it && (role & kKept) != 0))) return;
      if (held == 0) {
        if (needed && !unheld) unheld = cell;
        return;
      }
      const auto pin = static_cast<ReplicaId>(role >> kPinShift);
      add(cell, pin != 0 ? sets_.only(pin - 1) : sets_.united(held, gained), needed);
      if (needed) fresh = sets_.united(fresh, gained);
    });
  };
  task.gained != nullptr ? task.gained->visit(zone, take_part) : take_part(zone, 0);
}

void Survey::add(const Box& cell, Holders sources, bool needed) {
  present = sets_.united(present, sources);
  any_needed |= needed;
  if (cell[1] != Box::kNoAxis) return pieces_.push_back({cell, sources, needed});
  Segment* next = room_for(1);
  if (segment_count_ > 0 && next[-1].end == cell[0].begin && next[-1].sources == sources &&
      next[-1].needed == needed) {
    (--next)->end = cell[0].end;
  } else {
    *next = {cell[0].begin, cell[0].end, sources, needed, 0, 0};
    ++segment_count_;
  }
  length_bits |= next->end - next->begin;
}

}  // namespace copyplan::detail
