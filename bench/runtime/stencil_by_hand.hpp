#pragma once

#include "runtime/race.hpp"
#include "stencil.hpp"

namespace copyplan::bench {

/// Jacobi as it is written by hand: two blocks for each tile, a pitched copy for each face, and a
/// stream and events for each tile. With `one_stream` it needs no events.
template <std::size_t Rank>
class StencilByHand {
 public:
  StencilByHand(const examples::Machine& machine, const Shape& shape, const float* start,
                bool one_stream)
      : machine_(machine), dense_(shape), one_stream_(one_stream) {
    for (const Box& box : examples::tiles_of(shape.whole())) {
      Tile& tile = tiles_.emplace_back();
      tile.box = box;
      tile.layout = Layout(shape, box.grown(1));
      tile.stream = OwnedStream(machine.backend(), gpu(0));
      for (std::size_t side = 0; side < 2; ++side) {
        tile.blocks.at(side) = OwnedStorage(machine.backend(), gpu(0), tile.layout.bytes());
        copy(start, dense_, tile.blocks.at(side).get().data, tile.layout, tile.layout.window(),
             nullptr);
      }
    }
    must(cudaDeviceSynchronize());
    for (Tile& tile : tiles_) {
      for (const Tile& other : tiles_) {
        for (std::size_t axis = 0; axis < Rank && &other != &tile; ++axis) {
          Box grown = tile.box;
          grown[axis] = tile.layout.window()[axis];
          if (overlaps(grown, other.box))
            tile.faces.emplace_back(&other, intersection(grown, other.box));
        }
      }
    }
  }

  void sweep() {
    for (const Tile& tile : tiles_) {
      const Stream stream = (one_stream_ ? tiles_.front() : tile).stream;
      for (const auto& [other, face] : tile.faces) {
        if (!one_stream_) other->done[now_].hold_back(stream);
        copy(other->blocks[now_].get().data, other->layout, tile.blocks[now_].get().data,
             tile.layout, face, stream);
      }
      machine_.launch(stream, tile.box,
                      examples::Relax<Rank>{view(tile, now_), view(tile, 1 - now_)});
      if (!one_stream_) tile.done[1 - now_].record(stream);
    }
    now_ = 1 - now_;
  }

  void download(float* result) const {
    for (const Tile& tile : tiles_)
      copy(tile.blocks[now_].get().data, tile.layout, result, dense_, tile.box, nullptr);
    must(cudaDeviceSynchronize());
  }

 private:
  struct Tile {
    Box box;
    Layout layout;
    std::array<OwnedStorage, 2> blocks;
    OwnedStream stream;
    std::array<Event, 2> done;
    std::vector<std::pair<const Tile*, Box>> faces;
  };

  static View<float, Rank> view(const Tile& tile, std::size_t side) {
    View<float, Rank> result{std::bit_cast<std::uintptr_t>(tile.blocks[side].get().data)};
    for (std::size_t axis = 0; axis < Rank; ++axis) {
      result.strides[axis] = tile.layout.stride(axis);
      result.origin -= tile.layout.window()[axis].begin * tile.layout.stride(axis);
    }
    return result;
  }

  static void copy(const void* from, const Layout& from_layout, void* to, const Layout& to_layout,
                   const Box& box, cudaStream_t stream) {
    auto* const source = static_cast<std::byte*>(const_cast<void*>(from)) + from_layout.offset(box);
    auto* const target = static_cast<std::byte*>(to) + to_layout.offset(box);
    const Index width = box[Rank - 1].size() * sizeof(float);
    const Index rows = box[Rank - 2].size();
    const Index planes = Rank == 3 ? box[0].size() : 1;
    // Where planes lie row after row on both sides, they are more rows of one pitched copy.
    const bool has_whole_planes =
        rows == from_layout.window()[1].size() && rows == to_layout.window()[1].size();
    if (planes == 1 || rows == 1 || has_whole_planes) {
      const std::size_t axis = planes > 1 && rows == 1 ? 0 : Rank - 2;
      return must(cudaMemcpy2DAsync(target, to_layout.stride(axis), source,
                                    from_layout.stride(axis), width, planes * rows,
                                    cudaMemcpyDefault, stream));
    }
    cudaMemcpy3DParms call{};
    call.srcPtr = {source, from_layout.stride(1), width, from_layout.window()[1].size()};
    call.dstPtr = {target, to_layout.stride(1), width, to_layout.window()[1].size()};
    call.extent = {width, rows, planes};
    call.kind = cudaMemcpyDefault;
    must(cudaMemcpy3DAsync(&call, stream));
  }

  const examples::Machine& machine_;
  Layout dense_;
  bool one_stream_;
  std::vector<Tile> tiles_;
  std::size_t now_ = 0;
};

}  // namespace copyplan::bench
