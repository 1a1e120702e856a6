#pragma once

#include "../cuda/kernels.hpp"
#include "stencil.hpp"

namespace copyplan::bench {

/// Jacobi as it is written by hand: two blocks for each tile, a pitched copy for each face, and a
/// stream and events for each tile. With `one_stream` it needs no events.
template <std::size_t Rank>
class HandWritten {
 public:
  HandWritten(const examples::Machine& machine, const Shape& shape, const float* start,
              bool one_stream)
      : machine_(machine), dense_(shape), one_stream_(one_stream) {
    for (const Box& box : examples::tiles_of(shape.whole())) {
      Tile& tile = tiles_.emplace_back();
      tile.box = box;
      tile.layout = Layout(shape, box.grown(1));
      tile.stream = OwnedStream(machine.backend(), gpu(0));
      for (std::size_t side = 0; side < 2; ++side) {
        tile.blocks.at(side) = OwnedStorage(machine.backend(), gpu(0), tile.layout.bytes());
        must(cudaEventCreateWithFlags(&tile.done.at(side), cudaEventDisableTiming));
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
  HandWritten(const HandWritten&) = delete;
  HandWritten& operator=(const HandWritten&) = delete;
  ~HandWritten() {
    for (const Tile& tile : tiles_) std::ranges::for_each(tile.done, cudaEventDestroy);
  }

  void sweep() {
    for (const Tile& tile : tiles_) {
      const Stream stream = (one_stream_ ? tiles_.front() : tile).stream;
      for (const auto& [other, face] : tile.faces) {
        if (!one_stream_) must(cudaStreamWaitEvent(stream, other->done[now_]));
        copy(other->blocks[now_].get().data, other->layout, tile.blocks[now_].get().data,
             tile.layout, face, stream);
      }
      machine_.launch(stream, tile.box,
                      examples::Relax<Rank>{view(tile, now_), view(tile, 1 - now_)});
      if (!one_stream_) must(cudaEventRecord(tile.done[1 - now_], stream));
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
    std::array<cudaEvent_t, 2> done{};
    std::vector<std::pair<const Tile*, Box>> faces;
  };

  static View<float, Rank> view(const Tile& tile, std::size_t side) {
    const Claim block{.data = tile.blocks[side].get().data, .layout = tile.layout};
    const Access<float, Rank> access(nullptr, block);
    return access.view();
  }

  static void copy(const void* from, const Layout& from_layout, void* to, const Layout& to_layout,
                   const Box& box, cudaStream_t stream) {
    auto* const source = static_cast<std::byte*>(const_cast<void*>(from)) + from_layout.offset(box);
    auto* const target = static_cast<std::byte*>(to) + to_layout.offset(box);
    const auto [extent, a, b] = strided(box, from_layout, to_layout).pitched().value();
    if (extent.planes == 1) {
      return must(cudaMemcpy2DAsync(target, std::max(b.row, extent.width), source,
                                    std::max(a.row, extent.width), extent.width, extent.rows,
                                    cudaMemcpyDefault, stream));
    }
    cudaMemcpy3DParms call{};
    call.srcPtr = {source, a.row, extent.width, a.plane / a.row};
    call.dstPtr = {target, b.row, extent.width, b.plane / b.row};
    call.extent = {extent.width, extent.rows, extent.planes};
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
