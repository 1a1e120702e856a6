#include "routing/spreader.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace copyplan::detail {
namespace {

// The axis along which a box is best cut into so many parts: the slowest that divides evenly
// enough, which keeps its rows whole, or else the longest.
std::size_t axis_to_cut(const Box& box, Index parts) {
  constexpr Index kEvenEnough = 8;
  std::size_t longest = 0;
  for (std::size_t axis = 0; axis < box.rank(); ++axis) {
    const Index size = box[axis].size();
    if (size % parts == 0 || size / parts >= kEvenEnough) return axis;
    if (size > box[longest].size()) longest = axis;
  }
  return longest;
}

// The distances around a ring at which each takes from another: all of them on a small ring, and
// powers of two on a large one. Those reach everybody in the fewest hops.
std::uint32_t next_distance(std::uint32_t distance, std::uint32_t ring) {
  constexpr std::uint32_t kSmallRing = 9;
  return ring <= kSmallRing ? distance + 1 : 2 * distance;
}

}  // namespace

std::uint32_t Spreader::island_of(ReplicaId id) const { return islands_.of(network_.port(id)); }

// A port that receives B bytes in pieces of p, the last of them over d hops, takes B / p + d times
// as long as one piece. That is least where a piece is the geometric mean of B / d and of the bytes
// that move in one latency.
void Spreader::choose_best_piece() {
  const Index element_bytes = network_.state().shape.element_bytes();
  loads_.assign(network_.ports(), {});
  largest_chunk_ = 0;
  std::size_t hops = 1;
  shared_elements_ = 0;
  Price price;
  for (const Chunks::Chunk& chunk : chunks_.all()) {
    const std::span readers = chunks_.readers(chunk);
    if (readers.size() == 1) continue;
    for (const Chunks::Reader& reader : readers) {
      loads_[network_.port(reader.id)].received += chunk.box.size();
    }
    shared_elements_ += Cost{chunk.box.size()} * readers.size();
    hops = std::max(hops, static_cast<std::size_t>(std::bit_width(readers.size())));
    if (chunk.box.size() <= largest_chunk_) continue;
    largest_chunk_ = chunk.box.size();
    price = network_.price(readers.front().source, readers.front().id);
  }
  if (largest_chunk_ == 0) return;
  const Cost most =
      std::min(std::ranges::max(loads_, {}, &Load::received).received, Cost{kByteLimit});
  const Cost in_one_latency = price.latency / price.moving(element_bytes);
  const Cost square = most / static_cast<Cost>(hops) * std::min(in_one_latency, most);
  // Finer pieces than these would be too many, or could save only a thirty-second of the time.
  const Cost smallest = std::max(4 * shared_elements_ / static_cast<Cost>(max_jobs_),
                                 most / static_cast<Cost>(16 * hops));
  best_piece_ = largest_chunk_;
  while (best_piece_ > std::max(smallest, Cost{1}) &&
         Cost{best_piece_} * best_piece_ / 2 > square) {
    best_piece_ = (best_piece_ + 1) / 2;
  }
}

bool Spreader::load(std::span<const Move> plain) {
  // Time and memory follow the jobs. A small step may be cut finely, and a large one a few times.
  constexpr std::size_t kJobsOfAnyStep = 4096;
  constexpr std::size_t kJobsForEachMove = 64;
  constexpr std::size_t kManyJobs = std::size_t{1} << 18;
  const std::size_t finely = std::min(kJobsOfAnyStep + kJobsForEachMove * plain.size(), kManyJobs);
  max_jobs_ = std::min<std::size_t>(std::max(finely, 4 * plain.size()), kMaxCopies);
  islands_.find(network_);
  reader_at_.assign(network_.ports(), kNone);
  if (!chunks_.cut(plain, max_jobs_)) return false;
  choose_best_piece();
  return largest_chunk_ > 0;
}

bool Spreader::cut_pieces(Index piece_elements) {
  pieces_.clear();
  std::size_t jobs = 0;
  for (std::uint32_t number = 0; number < chunks_.all().size(); ++number) {
    const Chunks::Chunk& chunk = chunks_.all()[number];
    const std::size_t readers = chunks_.readers(chunk).size();
    Index parts = readers == 1 ? 1 : (chunk.box.size() - 1) / piece_elements + 1;
    const std::size_t axis = axis_to_cut(chunk.box, parts);
    const Range whole = chunk.box[axis];
    parts = std::min(parts, whole.size());
    if (parts > (max_jobs_ - jobs) / readers) return false;
    const auto boundary = [&](Index part) {
      return whole.begin + static_cast<Index>(Cost{whole.size()} * part / parts);
    };
    for (Index part = 0; part < parts; ++part) {
      pieces_.push_back({chunk.box, number, static_cast<std::uint32_t>(jobs)});
      pieces_.back().box[axis] = {boundary(part), boundary(part + 1)};
      jobs += readers;
    }
  }
  jobs_.resize(jobs);
  return true;
}

void Spreader::open(const Piece& piece) {
  const Chunks::Chunk& chunk = chunks_.all()[piece.chunk];
  piece_ = &piece;
  bytes_ = network_.bytes(piece.box);
  readers_ = chunks_.readers(chunk);
  holders_ = chunks_.holders(chunk);
  parties_.clear();
  for (std::uint32_t reader = 0; reader < readers_.size(); ++reader) {
    const std::uint32_t island = island_of(readers_[reader].id);
    if (parties_.empty() || parties_.back().island != island) {
      parties_.push_back({reader, 0, island});
    }
    ++parties_.back().size;
    reader_at_[network_.port(readers_[reader].id)] = reader;
  }
}

Cost Spreader::cost(Feeder from, std::uint32_t reader) const {
  return network_.price(from.id, readers_[reader].id).of(bytes_);
}

void Spreader::anchor_if_cheaper(std::uint32_t reader, Feeder from) {
  const Cost other = cost(from, reader);
  if (other >= job(reader).cost) return;
  job(reader).anchor = from;
  job(reader).cost = other;
}

// Calls `see(other)` for the readers that are its neighbours in a sparse island.
template <class See>
void Spreader::for_each_neighbour(std::uint32_t reader, See see) const {
  for (const std::uint32_t port : islands_.neighbours(network_.port(readers_[reader].id))) {
    const std::uint32_t other = reader_at_[port];
    if (other < readers_.size() && network_.port(readers_[other].id) == port) see(other);
  }
}

void Spreader::anchor_along_links(std::uint32_t entry) {
  job(entry).is_reached = true;
  reached_.assign(1, entry);
  for (std::size_t next = 0; next < reached_.size(); ++next) {
    const std::uint32_t from = reached_[next];
    for_each_neighbour(from, [&](std::uint32_t reader) {
      if (std::exchange(job(reader).is_reached, true)) return;
      anchor_if_cheaper(reader, feeder(from));
      reached_.push_back(reader);
    });
  }
}

void Spreader::anchor_party(const Party& party) {
  const std::uint32_t stop = party.first + party.size;
  const auto load = [&](std::uint32_t i) -> Load& { return loads_[network_.port(readers_[i].id)]; };
  // The entry has entered the least so far, of those that can pass the piece on.
  const auto rank = [&](std::uint32_t i) {
    const bool is_inside = island_of(readers_[i].source) == party.island;
    const bool is_fed_by_party = is_inside && readers_[i].source_reader != kNone;
    return std::tuple(is_fed_by_party, !network_.may_send(readers_[i].id), !is_inside,
                      (is_inside ? 0 : load(i).entered) + job(i).cost);
  };
  std::uint32_t entry = party.first;
  for (std::uint32_t reader = party.first; reader < stop; ++reader) {
    const Feeder source{readers_[reader].source, readers_[reader].source_reader};
    job(reader) = {cost(source, reader), source,
                   static_cast<std::uint32_t>(piece_ - pieces_.data())};
    if (rank(reader) < rank(entry)) entry = reader;
  }
  job(entry).is_entry = true;
  anchor_along_links(entry);
  if (island_of(readers_[entry].source) != party.island) load(entry).entered += job(entry).cost;

  // Replicas that share a memory get the piece from the first of them.
  std::uint32_t first_in_port = entry;
  for (std::uint32_t reader = party.first; reader < stop; ++reader) {
    const bool shares_port = &load(reader) == &load(first_in_port);
    if (!shares_port) first_in_port = &load(reader) == &load(entry) ? entry : reader;
    if (reader != entry) {
      anchor_if_cheaper(reader, feeder(entry));
      anchor_if_cheaper(reader, feeder(first_in_port));
    }
    load(reader).received += job(reader).cost;
  }
  const Job& first = job(entry);
  if (first.anchor.reader == kNone) loads_[network_.port(first.anchor.id)].sent += first.cost;
}

// A holder that would be the last to finish leaves the slow links to the readers on its island.
void Spreader::delegate_crossings() {
  for (const std::uint32_t entry : entries_) {
    Job& crossing = job(entry);
    const ReplicaId holder = crossing.anchor.id;
    Cost& sent = loads_[network_.port(holder)].sent;
    if (crossing.anchor.reader != kNone || sent <= longest_receiving_) continue;
    const std::uint32_t island = island_of(holder);
    const auto home = std::ranges::lower_bound(parties_, island, {}, &Party::island);
    if (home == parties_.end() || home->island != island) continue;
    if (island_of(readers_[entry].id) == island) continue;
    const Feeder mate = feeder(home->first + delegations_++ % home->size);
    if (is_slower(cost(mate, entry), crossing.cost)) continue;
    crossing.anchor = mate;
    crossing.is_delegated = true;
  }
}

void Spreader::offer(std::uint32_t reader, Feeder from) {
  const Job& own = job(reader);
  const Cost price = cost(from, reader);
  const bool is_known = std::ranges::any_of(std::span(offers_).subspan(first_offer_),
                                            [&](const Offer& old) { return old.from == from.id; });
  if (is_known || is_slower(price, own.cost) || (own.is_delegated && from.reader == kNone)) return;
  const ReplicaId to = readers_[reader].id;
  const std::uint32_t number = piece_->first_job + reader;
  const bool crosses = island_of(from.id) != island_of(to);
  offers_.push_back({number, from.id});
  const std::uint32_t made = timetable_.add_offer(number, network_.port(from.id), price, crosses);
  if (from.reader != kNone) timetable_.add_wait(made, piece_->first_job + from.reader);
}

void Spreader::make_offers(std::uint32_t party, std::uint32_t reader) {
  constexpr std::size_t kMaxHolders = 4;
  first_offer_ = offers_.size();
  offer(reader, job(reader).anchor);
  offer(reader, {readers_[reader].source, readers_[reader].source_reader});
  for_each_neighbour(reader, [&](std::uint32_t other) { offer(reader, feeder(other)); });
  for (std::size_t i = 0; i < std::min(holders_.size(), kMaxHolders); ++i) {
    offer(reader, {holders_[(piece_->first_job + reader + i) % holders_.size()]});
  }
  const auto [first, size, island] = parties_[party];
  for (std::uint32_t distance = 1; distance < size; distance = next_distance(distance, size)) {
    offer(reader, feeder(first + (reader - first + distance) % size));
  }
  const std::uint32_t parties = job(reader).is_entry ? next_number(parties_) : 0;
  for (std::uint32_t distance = 1; distance < parties;
       distance = next_distance(distance, parties)) {
    offer(reader, feeder(entries_[(party + distance) % parties]));
  }
  if (offers_.size() == first_offer_ + 1) {
    loads_[network_.port(offers_.back().from)].must_send += job(reader).cost;
  }
}

bool Spreader::spread(Index piece_elements, Cost deadline, Cost expected_wait,
                      std::vector<Move>& out) {
  longest_sending_ = 0;
  if (!cut_pieces(piece_elements)) return false;
  loads_.assign(network_.ports(), {});
  for (const Piece& piece : pieces_) {
    open(piece);
    for (const Party& party : parties_) anchor_party(party);
  }
  longest_receiving_ = std::ranges::max(loads_, {}, &Load::received).received;
  if (longest_receiving_ + expected_wait >= deadline) return false;

  timetable_.reset(network_.ports());
  offers_.clear();
  delegations_ = 0;
  for (const Piece& piece : pieces_) {
    open(piece);
    const std::uint32_t parcel = timetable_.add_parcel(0);
    entries_.clear();
    for (std::uint32_t reader = 0; reader < readers_.size(); ++reader) {
      timetable_.add_job(parcel, network_.port(readers_[reader].id));
      if (job(reader).is_entry) entries_.push_back(reader);
    }
    delegate_crossings();
    for (std::uint32_t party = 0; party < parties_.size(); ++party) {
      for (std::uint32_t i = 0; i < parties_[party].size; ++i) {
        make_offers(party, parties_[party].first + i);
      }
    }
  }
  longest_sending_ = std::ranges::max(loads_, {}, &Load::must_send).must_send;
  if (longest_sending_ >= deadline) return false;

  out.clear();
  for (const std::uint32_t taken : timetable_.run(true)) {
    const auto [number, from] = offers_[taken];
    const Piece& piece = pieces_[jobs_[number].piece];
    const ReplicaId to = chunks_.readers(chunks_.all()[piece.chunk])[number - piece.first_job].id;
    out.push_back({piece.box, from, to});
  }
  return out.size() == jobs_.size();
}

}  // namespace copyplan::detail
