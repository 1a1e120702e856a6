#include "routing/router.hpp"

#include <algorithm>
#include <map>

#include "cells/mender.hpp"

namespace copyplan::detail {

// The replicas with a link to `to`.
std::span<const ReplicaId> Router::feeders(ReplicaId to) {
  Place& place = places_[to];
  if (place.first_feeder == kNone) {
    place.first_feeder = static_cast<std::uint32_t>(feeders_.size());
    for (ReplicaId id = 0; id < places_.size(); ++id) {
      if (state_->slots[id].in_use && price_of(*state_, id, to).exists()) feeders_.push_back(id);
    }
    place.feeder_count = static_cast<std::uint32_t>(feeders_.size()) - place.first_feeder;
  }
  return std::span(feeders_).subspan(place.first_feeder, place.feeder_count);
}

void Router::refuse(const Cell& cell, ReplicaId needer) {
  std::optional<ReplicaId> holder;
  sets_.for_each(cell.holders, [&](ReplicaId id) { holder = holder.value_or(id); });
  const Memory from = state_->slots[*holder].site.memory;
  const Memory to = state_->slots[needer].site.memory;
  std::string fix = text("add a link from ", from, " to ", to);
  for (const Memory via : state_->topology->memories()) {
    if (state_->topology->link(from, via) && state_->topology->link(via, to)) {
      fix += text(", or a staging replica in ", via, " whose window covers the range");
      break;
    }
  }
  throw Error(ErrorCode::no_route,
              text(cell.box, " cannot reach ", state_->describe(needer), " from ",
                   state_->describe(*holder), " or any other holder: ", fix),
              cell.box);
}

// Searches back from a needer for the cheapest way to a holder or to the tree so far.
void Router::attach(const Cell& cell, ReplicaId needer, std::size_t tree,
                    std::vector<Delivery>& out) {
  const Index bytes = cell.box.size() * state_->shape.element_bytes();
  const auto extended = [&](const Distance& distance, const Price& price) {
    return Distance{distance.first + hop_, distance.second + price.of(bytes)};
  };
  const auto reach = [&](ReplicaId id, const Distance& distance, ReplicaId next) {
    Place& place = places_[id];
    if (place.search == search_ && place.distance <= distance) return;
    place.search = search_, place.distance = distance, place.next = next;
    frontier_.emplace_back(distance, id);
    std::ranges::push_heap(frontier_, std::greater{});
  };
  Distance best{kNone, kNever};
  ReplicaId source = 0;
  ReplicaId entry = 0;
  ++search_;
  frontier_.clear();
  reach(needer, {0, 0}, needer);
  while (!frontier_.empty() && frontier_.front().first < best) {
    std::ranges::pop_heap(frontier_, std::greater{});
    const Distance distance = frontier_.back().first;
    const ReplicaId at = frontier_.back().second;
    frontier_.pop_back();
    if (distance != places_[at].distance) continue;
    const auto try_source = [&](ReplicaId id) {
      const Price price = price_of(*state_, id, at);
      if (price.exists() && extended(distance, price) < best) {
        best = extended(distance, price), source = id, entry = at;
      }
    };
    sets_.for_each(cell.holders, try_source);
    for (const Delivery& delivery : std::span(out).subspan(tree)) try_source(delivery.to);
    if (distance.first + 2 * hop_ > best.first) continue;
    for (const ReplicaId id : feeders(at)) {
      if (!sets_.contains(cell.covering, id) || sets_.contains(cell.holders, id) ||
          places_[id].delivery != kNone) {
        continue;
      }
      const Distance through = extended(distance, price_of(*state_, id, at));
      if (through < best) reach(id, through, at);
    }
  }
  if (best.second == kNever) refuse(cell, needer);

  ReplicaId pin = Delivery::kAnySource;
  for (ReplicaId at = entry; source != needer; source = at, at = places_[at].next) {
    std::uint32_t level = 1;
    if (const std::uint32_t feeding = places_[source].delivery; feeding != kNone) {
      out[feeding].forwards = true;
      level += out[feeding].level;
    }
    places_[at].delivery = static_cast<std::uint32_t>(out.size());
    out.push_back({cell.box, at, pin, level, false});
    pin = sets_.contains(cell.needers, at) ? Delivery::kAnySource : at;
  }
}

void Router::grow_tree(const Cell& cell, std::vector<Delivery>& out) {
  const std::size_t tree = out.size();
  sets_.for_each(cell.needers, [&](ReplicaId needer) {
    bool direct = false;
    sets_.for_each(cell.holders, [&](ReplicaId id) {
      direct = direct || price_of(*state_, id, needer).exists();
    });
    if (!direct) return;
    places_[needer].delivery = static_cast<std::uint32_t>(out.size());
    out.push_back({cell.box, needer});
  });
  sets_.for_each(cell.needers, [&](ReplicaId needer) {
    if (places_[needer].delivery == kNone) attach(cell, needer, tree, out);
  });
  for (const Delivery& delivery : std::span(out).subspan(tree))
    places_[delivery.to].delivery = kNone;
}

void Router::route(const State& state, const CellMap& needers, const Box& bounds, Goal goal,
                   std::vector<Delivery>& out) {
  state_ = &state;
  hop_ = goal == Goal::time ? 0 : 1;
  places_.assign(state.slots.size(), {});
  feeders_.clear();
  CellMap windows(bounds, memory_);
  for (ReplicaId id = 0; id < state.slots.size(); ++id) {
    const Box part = intersection(state.slots[id].layout.window(), bounds);
    if (state.slots[id].in_use && !part.empty()) windows.update(part, Edit::gain(sets_, id));
  }

  // The way that a cell takes depends on its size, so the cells must not depend on the maps' cuts.
  // A piece's `sources` is the number of its three sets.
  using Sets = std::array<Holders, 3>;
  std::pmr::map<Sets, std::size_t> numbers(memory_);
  std::pmr::vector<Sets> by_number(memory_);
  Mender mender(memory_);
  Pieces pieces(memory_);
  needers.visit(bounds, [&](const Box& needed, Holders who) {
    if (who == 0) return;
    state.holders.visit(needed, [&](const Box& held, Holders holders) {
      windows.visit(held, [&](const Box& box, Holders covering) {
        const auto [entry, is_new] = numbers.try_emplace({holders, who, covering}, numbers.size());
        if (is_new) by_number.push_back(entry->first);
        mender.add(pieces, box, entry->second, true);
      });
    });
  });
  mender.simplify(pieces);
  for (const Piece& piece : pieces) {
    const auto [holders, who, covering] = by_number[piece.sources];
    grow_tree({piece.box, holders, who, covering}, out);
  }
}

}  // namespace copyplan::detail
