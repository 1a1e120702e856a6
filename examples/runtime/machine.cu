#include "machine.hpp"

namespace examples {
namespace {

// The grid's x runs along the box's fastest axis, and its z along the slowest of three.
template <class Body>
__global__ void for_each(Range x, Range y, Range z, unsigned rank, Body body) {
  const Index fast = x.begin + Index{blockIdx.x} * blockDim.x + threadIdx.x;
  const Index middle = y.begin + Index{blockIdx.y} * blockDim.y + threadIdx.y;
  const Index slow = z.begin + blockIdx.z;
  if (fast >= x.end || middle >= y.end) return;
  body(rank == 1 ? fast : rank == 2 ? middle : slow, rank == 2 ? fast : middle, fast);
}

}  // namespace

template <class Body>
void launch_on_gpu(Stream stream, const Box& box, const Body& body) {
  const auto rank = static_cast<unsigned>(box.rank());
  const Range x = box[rank - 1];
  const Range y = rank > 1 ? box[rank - 2] : Range{0, 1};
  const Range z = rank > 2 ? box[0] : Range{0, 1};
  const dim3 threads = rank == 1 ? dim3(256) : dim3(64, 4);
  const dim3 blocks((x.size() + threads.x - 1) / threads.x, (y.size() + threads.y - 1) / threads.y,
                    z.size());
  for_each<<<blocks, threads, 0, stream>>>(x, y, z, rank, body);
  CudaBackend::check_launch("an example's kernel");
}

template void launch_on_gpu(Stream, const Box&, const Relax<2>&);
template void launch_on_gpu(Stream, const Box&, const Relax<3>&);
template void launch_on_gpu(Stream, const Box&, const Scale&);

}  // namespace examples
