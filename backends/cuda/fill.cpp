#include "cuda/fill.hpp"

#include <numeric>

#include "cuda/launch.hpp"

namespace copyplan::cuda {

void fill_on_device(Machine& machine, const Fill& fill, Address base, const Queue& queue) {
  const auto [extent, unused, pitch] = *fill.shape.pitched();
  const auto& [width, rows, planes] = extent;
  FillJob job{base + fill.offset, 0, rows, planes, pitch.row, pitch.plane, 1, 0, {}};
  const std::uint64_t low_bits =
      job.to | width | (rows > 1 ? job.row_pitch : 0) | (planes > 1 ? job.plane_pitch : 0);
  for (const unsigned bytes : {4U, 16U}) {
    if (low_bits % bytes == 0 && std::lcm(fill.pattern.size(), bytes) <= Fill::kMaxPattern) {
      job.word_bytes = bytes;
    }
  }
  const std::size_t period = std::lcm(fill.pattern.size(), job.word_bytes);
  for (std::size_t i = 0; i < period; ++i) {
    job.pattern[i] = std::to_integer<std::uint8_t>(fill.pattern[i % fill.pattern.size()]);
  }
  job.pattern_words = static_cast<unsigned>(period / job.word_bytes);
  job.row_words = width / job.word_bytes;
  const std::uint64_t wanted = (job.row_words * rows * planes + kThreads - 1) / kThreads;
  const auto blocks = std::min<std::uint64_t>(wanted, machine.block_limit(queue.device));
  machine.note_use(queue.device);
  check(launch_fill(job, static_cast<unsigned>(blocks), queue.stream), "launch the fill kernel");
}

}  // namespace copyplan::cuda
