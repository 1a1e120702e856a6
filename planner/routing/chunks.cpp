#include "routing/chunks.hpp"

#include <algorithm>

#include "cells/boxes.hpp"

namespace copyplan::detail {

// Of the middle faces along each axis, the one that cuts the fewest boxes. No box covers the cell.
Chunks::Plane Chunks::choose_plane(const Box& cell, std::span<const Layer> layers) {
  Plane best;
  std::size_t fewest = layers.size() + 1;
  for (std::size_t axis = 0; axis < cell.rank() && fewest > 0; ++axis) {
    faces_.clear();
    for (const Layer& layer : layers) {
      const Range range = (*layer.box)[axis];
      if (range.begin > cell[axis].begin) faces_.push_back(range.begin);
      if (range.end < cell[axis].end) faces_.push_back(range.end);
    }
    if (faces_.empty()) continue;
    const auto middle = faces_.begin() + std::ssize(faces_) / 2;
    std::ranges::nth_element(faces_, middle);
    const auto cuts =
        static_cast<std::size_t>(std::ranges::count_if(layers, [&](const Layer& layer) {
          return (*layer.box)[axis].begin < *middle && *middle < (*layer.box)[axis].end;
        }));
    if (cuts >= fewest) continue;
    fewest = cuts;
    best = {axis, *middle};
  }
  return best;
}

// Makes the chunks of a cell, which the layers from `first` on meet, and pops those layers.
bool Chunks::divide(const Box& cell, std::size_t first) {
  const std::size_t covering_before = covering_.size();
  std::size_t stop = first;
  for (const Layer& layer : std::span(crossing_).subspan(first)) {
    if (covers(*layer.box, cell)) {
      covering_.push_back(layer);
    } else {
      crossing_[stop++] = layer;
    }
  }
  crossing_.resize(stop);
  if (first == stop) {
    if (!covering_.empty()) add_chunk(cell);
  } else {
    const auto [axis, at] = choose_plane(cell, std::span(crossing_).subspan(first));
    for (const Range side : {Range{cell[axis].begin, at}, Range{at, cell[axis].end}}) {
      Box half = cell;
      half[axis] = side;
      for (std::size_t i = first; i < stop; ++i) {
        if (overlaps((*crossing_[i].box)[axis], side)) crossing_.push_back(crossing_[i]);
      }
      if (!divide(half, stop)) return false;
    }
  }
  crossing_.resize(first);
  covering_.resize(covering_before);
  return readers_.size() <= limit_;
}

void Chunks::add_chunk(const Box& box) {
  Chunk chunk{box, next_number(readers_), 0, next_number(holders_), 0};
  for (const Layer& layer : covering_) {
    for (const std::uint32_t i : std::span(by_box_).subspan(layer.first, layer.size)) {
      readers_.push_back({moves_[i].to, moves_[i].from});
    }
  }
  const std::span readers = std::span(readers_).subspan(chunk.first_reader);
  std::ranges::sort(readers, {}, [&](const Reader& reader) {
    const std::uint32_t port = network_.port(reader.id);
    return std::tuple(islands_.of(port), port, reader.id);
  });
  const auto place_of = [&](ReplicaId id) -> std::uint32_t& {
    return places_[network_.member(id)];
  };
  for (std::uint32_t i = 0; i < readers.size(); ++i) place_of(readers[i].id) = i;
  for (Reader& reader : readers) {
    reader.source_reader = place_of(reader.source);
    if (reader.source_reader == kNone) holders_.push_back(reader.source);
  }
  for (const Reader& reader : readers) place_of(reader.id) = kNone;
  const std::span holders = std::span(holders_).subspan(chunk.first_holder);
  std::ranges::sort(holders);
  holders_.resize(holders_.size() - std::ranges::unique(holders).size());
  chunk.readers = next_number(readers);
  chunk.holders = next_number(holders_) - chunk.first_holder;
  chunks_.push_back(chunk);
}

bool Chunks::cut(std::span<const Move> moves, std::size_t limit) {
  moves_ = moves;
  limit_ = limit;
  chunks_.clear();
  readers_.clear();
  holders_.clear();
  crossing_.clear();
  covering_.clear();
  places_.assign(network_.members(), kNone);
  by_box_.resize(moves.size());
  std::iota(by_box_.begin(), by_box_.end(), 0U);
  std::ranges::sort(by_box_, {},
                    [&](std::uint32_t i) { return std::pair(digest_of(moves[i].box), i); });
  Box bounds = moves.front().box;
  for (std::uint32_t i = 0; i < by_box_.size(); ++i) {
    const Box& box = moves[by_box_[i]].box;
    if (crossing_.empty() || *crossing_.back().box != box) {
      crossing_.push_back({&box, i, 0});
      bounds = hull(bounds, box);
    }
    ++crossing_.back().size;
  }
  if (!divide(bounds, 0)) return false;
  std::ranges::sort(chunks_, {}, [](const Chunk& chunk) {
    return std::pair(~chunk.box.size(), chunk.first_reader);
  });
  return true;
}

}  // namespace copyplan::detail
