#include "routing/router.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "cells/mender.hpp"

namespace copyplan::detail {

bool Router::relays_may_pay(const Problem& problem, const Box& bounds,
                            std::span<const ReplicaId> sources, ReplicaId to) {
  if (are_shortest(problem.state, sources, to)) return false;
  relays_.find(problem.state, problem.senders, bounds);
  return relays_.may_undercut(sources, to);
}

// Unites by halves, since adding to a wide set costs its size.
Holders Router::set_of(std::span<const Stake> stakes) {
  if (stakes.size() == 1) return sets_.only(stakes.front().id);
  const std::size_t half = stakes.size() / 2;
  return sets_.united(set_of(stakes.first(half)), set_of(stakes.subspan(half)));
}

// Gives each element of the map the set of the replicas with a stake in it.
void Router::paint(std::span<Stake> stakes, CellMap& map) {
  std::ranges::sort(stakes);
  for (auto first = stakes.begin(); first != stakes.end();) {
    const auto last = std::find_if(first, stakes.end(),
                                   [&](const Stake& stake) { return stake.box != first->box; });
    Edit edit = Edit::gain(sets_, first->id);
    edit.add = set_of({first, last});
    map.update(first->box, edit);
    first = last;
  }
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

void Router::reach(std::uint32_t place, std::uint32_t needer, const Distance& distance,
                   std::uint32_t next) {
  Place& own = places_[place];
  if (own.searched_for == needer && own.distance <= distance) return;
  own.searched_for = needer;
  own.distance = distance;
  own.next = next;
  frontier_.emplace_back(distance, place);
  std::ranges::push_heap(frontier_, std::greater{});
}

// Searches back from a needer for the cheapest way to a holder or to the tree so far.
Router::Way Router::search(const Cell& cell, std::uint32_t needer) {
  const Network& network = relays_.network();
  const Index bytes = network.bytes(cell.box);
  const std::uint32_t hop = problem_->options.goal == Goal::time ? 0 : 1;
  Way best;
  frontier_.clear();
  reach(needer, needer, {0, 0}, kNone);
  while (!frontier_.empty() && frontier_.front().first < best.distance) {
    std::ranges::pop_heap(frontier_, std::greater{});
    const auto [distance, at] = frontier_.back();
    frontier_.pop_back();
    if (distance != places_[at].distance) continue;
    for (const std::uint32_t port : relays_.feeders(network.port(places_[at].id))) {
      for (std::uint32_t i = last_places_[port]; i != kNone; i = places_[i].same_port) {
        const Place& from = places_[i];
        const Price link = price(from.id, places_[at].id);
        const Distance whole{distance.first + hop, distance.second + link.of(bytes)};
        if (!link.exists() || whole > best.distance) continue;
        if (!from.is_holder && from.delivery == kNone) {
          reach(i, needer, whole, at);
        } else if (whole < best.distance || (from.is_holder && !places_[best.source].is_holder)) {
          best = {whole, i, at};
        }
      }
    }
  }
  return best;
}

void Router::follow(const Cell& cell, const Way& way, std::vector<Delivery>& out) {
  // A relay must be read by the delivery that it was filled for, or its copy would serve nobody.
  bool is_pinned = tree_ != nullptr;
  const Place* source = &places_[way.source];
  for (std::uint32_t at = way.entry; at != kNone; at = places_[at].next) {
    const ReplicaId to = places_[at].id;
    std::uint32_t level = 1;
    if (!source->is_holder) {
      out[source->delivery].forwards = true;
      level += out[source->delivery].level;
    }
    if (tree_ != nullptr) level = tree_->turn(source->id, to);
    places_[at].delivery = next_number(out);
    out.push_back({cell.box, to, is_pinned ? source->id : Delivery::kAnySource, level});
    source = &places_[at];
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

void Router::list_places(const Cell& cell) {
  const Network& network = relays_.network();
  for (const Place& place : places_) last_places_[network.port(place.id)] = kNone;
  places_.clear();
  sets_.for_each(cell.covering, [&](ReplicaId id) {
    const std::uint32_t previous =
        std::exchange(last_places_[network.port(id)], next_number(places_));
    places_.push_back({id, sets_.contains(cell.holders, id), previous});
  });
}

bool Router::grow_tree(const Cell& cell, std::vector<Delivery>& out) {
  list_places(cell);
  for (Place& place : places_) {
    if (!sets_.contains(cell.needers, place.id) || !is_served_directly(cell, place.id)) continue;
    place.delivery = next_number(out);
    out.push_back({cell.box, place.id});
  }
  for (std::uint32_t at = 0; at < places_.size(); ++at) {
    if (places_[at].delivery != kNone || !sets_.contains(cell.needers, places_[at].id)) continue;
    const Way way = search(cell, at);
    if (way.entry == kNone && tree_ != nullptr) return false;
    if (way.entry == kNone) refuse(cell, places_[at].id);
    follow(cell, way, out);
  }
  return true;
}

bool Router::route(const Problem& problem, std::span<Stake> needs, const SpanningTree* tree,
                   std::vector<Delivery>& out) {
  const State& state = problem.state;
  problem_ = &problem;
  tree_ = tree;
  has_used_relay_ = false;
  Box bounds = needs.front().box;
  for (const Stake& need : needs) bounds = hull(bounds, need.box);
  CellMap needers(bounds, memory_);
  paint(needs, needers);

  relays_.find(state, problem.senders, bounds);
  places_.clear();
  last_places_.assign(relays_.network().ports(), kNone);
  windows_.clear();
  for (const ReplicaId id : relays_.ids()) {
    windows_.push_back({intersection(state.slots[id].layout.window(), bounds), id});
  }
  CellMap windows(bounds, memory_);
  paint(windows_, windows);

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
