#include "solver/survey.hpp"

#include "common/prefetch.hpp"

namespace copyplan::detail {

void Survey::take(const State& state, const Task& task, bool bridging) {
  segment_count_ = 0;
  mender_.start(pieces_);
  present.clear(state.slots.size());
  narrow_present_ = 0;
  latest_sources_ = 0;
  fresh = 0;
  holding_all = ~Holders{0};
  length_bits = 0;
  any_needed = false;
  unheld.reset();
  if (task.wanted.empty()) return;

  const std::size_t rank = state.shape.rank();
  const bool allows_more = task.overfetch || !task.also_allowed.empty() || !task.keep.empty();
  const bool needs_overlay = !task.pins.empty() || (bridging && allows_more);
  const std::size_t axis = state.holders.line_axis();
  is_line_ = false;
  if (rank == 1 || (state.holders.line() != nullptr && !needs_overlay && task.gained == nullptr &&
                    are_in_line(task.wanted, axis))) {
    start_line(task.wanted.axes(0), rank, axis);
  }

  if (needs_overlay) {
    take_overlay(state, task, bridging);
  } else if (bridging || task.gained != nullptr || sets_.is_wide()) {
    const Role role = bridging ? kWanted | kAllowed : kWanted;
    for (const Box& box : task.wanted) take_zone(state, task, box, role);
  } else if (is_line_) {
    take_missing_segments(state, task);
  } else {
    take_missing_pieces(state, task);
  }

  if (sets_.is_wide()) {
    present.insert(task.to);
    present.sort();
  } else {
    sets_.for_each(narrow_present_ | sets_.only(task.to),
                   [&](ReplicaId id) { present.append(id); });
  }
}

void Survey::start_line(const Range* frame, std::size_t rank, std::size_t axis) {
  is_line_ = true;
  axis_ = axis;
  if (frame_.has(rank)) frame_ = {};
  Index slab_size = 1;
  for (std::size_t i = 0; i < rank; ++i) {
    frame_[i] = frame[i];
    if (i != axis) slab_size *= frame[i].size();
  }
  slab_size_ = slab_size;
}

void Survey::simplify() {
  if (is_line_) return;
  mender_.simplify(pieces_);
  const Box& first = pieces_.front().box;
  const std::size_t rank = first.rank();
  const std::size_t axis =
      pieces_.size() == 1 ? 0 : first_difference(&first[0], &pieces_[1].box[0], rank);
  const auto is_in_line = [&](const Piece& piece) {
    return same_across(&first[0], &piece.box[0], rank, axis);
  };
  if (!std::ranges::all_of(pieces_, is_in_line)) return;
  start_line(&first[0], rank, axis);
  for (const Piece& piece : pieces_) add_segment(piece.box[axis], piece.sources, piece.needed);
  pieces_.clear();
}

Segment* Survey::room_for(std::size_t count) {
  if (segment_count_ + count > segments_.size()) [[unlikely]] {
    segments_.resize(segment_count_ + segment_count_ / 2 + count);
  }
  return segments_.data() + segment_count_;
}

// The usual case in a line. Every run is written out and only the needed ones are counted, so that
// no branch depends on who holds what.
void Survey::take_missing_segments(const State& state, const Task& task) {
  const Holders self = sets_.only(task.to);
  bool any_unheld = false;
  for (std::size_t i = 0; i < task.wanted.size(); ++i) {
    const Range range = task.wanted.axes(i)[axis_];
    state.holders.line()->visit_leaves(range, [&](const Run<Holders>* run, Range part) {
      Segment* out = room_for(Node::kMaxSize);
      Holders sources = 0;
      Holders common = holding_all;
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
        common &= offered != 0 ? offered : common;
        least = std::min(least, held);
        lengths |= end - begin;
      }
      segment_count_ = static_cast<std::size_t>(out - segments_.data());
      narrow_present_ |= sources;
      holding_all = common;
      length_bits |= lengths;
      any_unheld |= least == 0;
    });
    if (any_unheld && !unheld) [[unlikely]] {
      state.holders.visit(task.wanted[i], [&](const Box& cell, Holders held) {
        if (held == 0 && !unheld) unheld = cell;
      });
    }
  }
  any_needed = segment_count_ > 0;
}

// The usual case for boxes.
void Survey::take_missing_pieces(const State& state, const Task& task) {
  const Holders self = sets_.only(task.to);
  for (const Box& box : task.wanted) {
    state.holders.visit(box, [&](const Box& cell, Holders held) {
      if ((held & self) != 0) return;
      if (held != 0) {
        mender_.add(pieces_, cell, held, true);
        narrow_present_ |= held;
      } else if (!unheld) {
        unheld = cell;
      }
    });
  }
  any_needed = !pieces_.empty();
}

// Lays the task's lists over each other, and takes each zone where they agree.
void Survey::take_overlay(const State& state, const Task& task, bool bridging) {
  const Box bounds = task.wanted.bounds();
  CellMap roles(bounds, memory_);
  std::pmr::vector<Range> clipped(memory_);
  const auto mark = [&](BoxSpan boxes, Role role) {
    clipped.clear();
    for (const Box& box : boxes) {
      if (!overlaps(box, bounds)) continue;
      const Box part = intersection(box, bounds);
      clipped.insert(clipped.end(), &part[0], &part[0] + boxes.rank());
    }
    roles.update({clipped.data(), clipped.size() / boxes.rank(), boxes.rank()},
                 Edit::set_bits(role));
  };
  if (bridging) {
    if (task.overfetch) roles.update(bounds, Edit::set_bits(kAllowed));
    mark(task.also_allowed, kAllowed);
    mark(task.keep, kKept);
  }
  roles.update(task.wanted, Edit::set_bits(bridging ? kWanted | kAllowed : kWanted));
  for (const Pin& pin : task.pins) {
    roles.update(pin.box, Edit::set_bits((pin.source + Role{1}) << kPinShift));
  }
  roles.visit(bounds, [&](const Box& zone, Role role) {
    if ((role & (kWanted | kAllowed)) != 0) take_zone(state, task, zone, role);
  });
}

void Survey::take_zone(const State& state, const Task& task, const Box& zone, Role role) {
  const auto take_part = [&](const Box& part, Holders gained) {
    state.holders.visit(part, [&](const Box& cell, Holders held) {
      const bool has_it = sets_.contains(held, task.to);
      const bool needed = !has_it && (role & kWanted) != 0;
      const bool may_bridge = (role & kAllowed) != 0 && !(has_it && (role & kKept) != 0);
      if (!needed && !may_bridge) return;
      if (held == 0) {
        if (needed && !unheld) unheld = cell;
        return;
      }
      const auto pin = static_cast<ReplicaId>(role >> kPinShift);
      add(cell, pin != 0 ? sets_.only(pin - 1) : sets_.united(held, gained), needed);
      if (needed) fresh = sets_.united(fresh, gained);
    });
  };
  if (task.gained != nullptr) {
    task.gained->visit(zone, take_part);
  } else {
    take_part(zone, 0);
  }
}

void Survey::add(const Box& cell, Holders sources, bool needed) {
  if (!sets_.is_wide()) {
    narrow_present_ |= sources;
  } else if (std::exchange(latest_sources_, sources) != sources) {
    sets_.for_each(sources, [&](ReplicaId id) { present.insert(id); });
  }
  any_needed |= needed;
  if (is_line_) {
    add_segment(cell[axis_], sources, needed);
  } else {
    mender_.add(pieces_, cell, sources, needed);
  }
}

void Survey::add_segment(Range range, Holders sources, bool needed) {
  holding_all = segment_count_ == 0 ? sources : sets_.common(holding_all, sources);
  Segment* last = room_for(1) - (segment_count_ > 0 ? 1 : 0);
  if (segment_count_ > 0 && last->end == range.begin && last->sources == sources &&
      last->needed == needed) {
    last->end = range.end;
  } else {
    last = &segments_[segment_count_++];
    *last = {range.begin, range.end, sources, needed, 0, 0};
  }
  length_bits |= last->end - last->begin;
}

}  // namespace copyplan::detail
