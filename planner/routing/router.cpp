#include "routing/router.hpp"

#include <algorithm>
#include <map>

#include "cells/mender.hpp"

namespace copyplan::detail {
namespace {

// No price of `price_with(id)`, over the replicas that may relay, is lower in either part.
Price least_price(const State& state, const Senders& senders, auto price_with) {
  Price least;
  least.per_byte = kNoCap / 4;
  for (ReplicaId id = 0; id < state.slots.size(); ++id) {
    if (!state.slots[id].in_use || !senders.allows(id)) continue;
    const Price price = price_with(id);
    if (!price.exists()) continue;
    least.latency = std::min(least.latency, price.latency);
    least.per_byte = std::min(least.per_byte, price.per_byte);
  }
  return least;
}

}  // namespace

bool relays_may_pay(const State& state, const Senders& senders, std::span<const ReplicaId> sources,
                    ReplicaId to) {
  // Of the default links, only the one between hosts is slower than two others.
  const auto is_gpu = [&](ReplicaId id) { return state.slots[id].site.memory.is_gpu; };
  if (state.topology->is_default() && (is_gpu(to) || std::ranges::all_of(sources, is_gpu))) {
    return false;
  }
  const Price last =
      least_price(state, senders, [&](ReplicaId id) { return price_of(state, id, to); });
  return std::ranges::any_of(sources, [&](ReplicaId source) {
    const Price direct = price_of(state, source, to);
    if (direct == last) return false;
    const Price first =
        least_price(state, senders, [&](ReplicaId id) { return price_of(state, source, id); });
    return first.exists() && (first.latency + last.latency < direct.latency ||
                              first.per_byte + last.per_byte < direct.per_byte);
  });
}

Price Router::price(ReplicaId from, ReplicaId to) const {
  if (!problem_->senders.allows(from) || (tree_ != nullptr && tree_->turn(from, to) == 0))
    return {};
  return price_of(problem_->state, from, to);
}

void Router::refuse(const Cell& cell, ReplicaId needer) const {
  const State& state = problem_->state;
  std::optional<ReplicaId> holder;
  sets_.for_each(cell.holders, [&](ReplicaId id) {
    if (!holder || (problem_->senders.allows(id) && !problem_->senders.allows(*holder)))
      holder = id;
  });
  const Memory from = state.slots[*holder].site.memory;
  const Memory to = state.slots[needer].site.memory;
  std::string fix = text("add a link from ", from, " to ", to);
  for (const Memory via : state.topology->memories()) {
    if (state.topology->link(from, via) && state.topology->link(via, to)) {
      fix += text(", or a staging replica in ", via, " whose window covers the range");
      if (problem_->options.sources) fix += " and that is among the sources";
      break;
    }
  }
  if (!problem_->senders.allows(*holder)) fix = "none of them is among the sources";
  throw Error(ErrorCode::no_route,
              text(cell.box, " cannot reach ", state.describe(needer), " from ",
                   state.describe(*holder), " or any other holder: ", fix),
              cell.box);
}

// Searches back from a needer for the cheapest way to a holder or to the tree so far.
Router::Way Router::search(const Cell& cell, std::uint32_t needer, std::span<const Delivery> tree) {
  const Index bytes = cell.box.size() * problem_->state.shape.element_bytes();
  const std::uint32_t hop = problem_->options.goal == Goal::time ? 0 : 1;
  const auto reach = [&](std::uint32_t at, const Distance& distance, std::uint32_t next) {
    Place& place = places_[at];
    if (place.searched_for == needer && place.distance <= distance) return;
    place = {place.id, kNone, needer, next, distance};
    frontier_.emplace_back(distance, at);
    std::ranges::push_heap(frontier_, std::greater{});
  };
  Way best;
  frontier_.clear();
  reach(needer, {0, 0}, kNone);
  while (!frontier_.empty() && frontier_.front().first < best.distance) {
    std::ranges::pop_heap(frontier_, std::greater{});
    const Distance distance = frontier_.back().first;
    const std::uint32_t at = frontier_.back().second;
    frontier_.pop_back();
    if (distance != places_[at].distance) continue;
    const auto distance_from = [&](ReplicaId id) {
      const Price link = price(id, places_[at].id);
      return link.exists() ? Distance{distance.first + hop, distance.second + link.of(bytes)}
                           : Way().distance;
    };
    const auto try_source = [&](ReplicaId id, std::uint32_t feeding) {
      const Distance whole = distance_from(id);
      if (whole < best.distance) best = {whole, id, feeding, at};
    };
    sets_.for_each(cell.holders, [&](ReplicaId id) { try_source(id, kNone); });
    for (std::uint32_t i = 0; i < tree.size(); ++i) try_source(tree[i].to, i);
    if (distance.first + 2 * hop > best.distance.first) continue;
    for (std::uint32_t other = 0; other < places_.size(); ++other) {
      if (places_[other].delivery != kNone) continue;
      const Distance through = distance_from(places_[other].id);
      if (through < best.distance) reach(other, through, at);
    }
  }
  return best;
}

// Adds a way to the cell's deliveries, which are those of `out` from `first` on.
void Router::follow(const Cell& cell, Way way, std::size_t first, std::vector<Delivery>& out) {
  // A relay must be read by the delivery that it was filled for, or its copy would serve nobody.
  bool is_pinned = tree_ != nullptr;
  for (std::uint32_t at = way.entry; at != kNone; at = places_[at].next) {
    const ReplicaId to = places_[at].id;
    std::uint32_t level = 1;
    if (way.feeding != kNone) {
      out[first + way.feeding].forwards = true;
      level += out[first + way.feeding].level;
    }
    if (tree_ != nullptr) level = tree_->turn(way.source, to);
    way.feeding = static_cast<std::uint32_t>(out.size() - first);
    places_[at].delivery = way.feeding;
    out.push_back({cell.box, to, is_pinned ? way.source : Delivery::kAnySource, level});
    way.source = to;
    const bool is_relay = !sets_.contains(cell.needers, to);
    has_used_relay_ |= is_relay;
    is_pinned = is_relay || tree_ != nullptr;
  }
}

bool Router::is_served_directly(const Cell& cell, ReplicaId needer) const {
  if (tree_ != nullptr || problem_->options.goal == Goal::time) return false;
  bool is_linked = false;
  sets_.for_each(cell.holders,
                 [&](ReplicaId id) { is_linked = is_linked || price(id, needer).exists(); });
  return is_linked;
}

bool Router::grow_tree(const Cell& cell, std::vector<Delivery>& out) {
  const std::size_t first = out.size();
  places_.clear();
  sets_.for_each(cell.covering, [&](ReplicaId id) {
    if (sets_.contains(cell.holders, id)) return;
    places_.push_back({id});
    if (!sets_.contains(cell.needers, id) || !is_served_directly(cell, id)) return;
    places_.back().delivery = static_cast<std::uint32_t>(out.size() - first);
    out.push_back({cell.box, id});
  });
  for (std::uint32_t at = 0; at < places_.size(); ++at) {
    if (places_[at].delivery != kNone || !sets_.contains(cell.needers, places_[at].id)) continue;
    const Way way = search(cell, at, std::span(out).subspan(first));
    if (way.entry == kNone && tree_ != nullptr) return false;
    if (way.entry == kNone) refuse(cell, places_[at].id);
    follow(cell, way, first, out);
  }
  return true;
}

bool Router::route(const Problem& problem, const CellMap& needers, const Box& bounds,
                   const SpanningTree* tree, std::vector<Delivery>& out) {
  const State& state = problem.state;
  problem_ = &problem;
  tree_ = tree;
  has_used_relay_ = false;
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
    if (!grow_tree({piece.box, holders, who, covering}, out)) return false;
  }
  return true;
}

}  // namespace copyplan::detail
