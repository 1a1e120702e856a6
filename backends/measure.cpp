#include "copyplan/backends/measure.hpp"

#include <algorithm>
#include <array>
#include <chrono>

namespace copyplan {
namespace {

constexpr std::uint64_t kLargeBytes = 256 << 20;
constexpr std::uint64_t kSmallBytes = 64;
constexpr std::uint64_t kSmallCopies = 4096;

double median_ns(Backend& backend, const Transfer& transfer, Stream stream) {
  std::array<double, 7> times{};
  for (double& time : times) {
    const auto start = std::chrono::steady_clock::now();
    backend.submit(transfer, stream, Checks::none);
    backend.synchronize(stream);
    time =
        std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

}  // namespace

std::vector<Link> measure_links(Backend& backend) {
  std::vector<Block> small;
  for (std::uint64_t at = 0; at < kLargeBytes; at += kLargeBytes / kSmallCopies) {
    small.push_back({at, at, kSmallBytes});
  }
  std::vector<Link> links = backend.topology().links();
  for (Link& link : links) {
    const OwnedStorage from(backend, link.from, kLargeBytes);
    const OwnedStorage to(backend, link.to, kLargeBytes);
    const OwnedStream stream(backend, link.to.is_gpu ? link.to : link.from);
    const Block dense{0, 0, kSmallCopies * kSmallBytes};
    const double one = median_ns(backend, {from, to, dense}, stream);
    const double many = median_ns(backend, {from, to, small}, stream);
    link.gb_per_s = kLargeBytes / median_ns(backend, {from, to}, stream);
    link.latency_ns = std::max(0.0, (many - one) / (kSmallCopies - 1));
  }
  return links;
}

}  // namespace copyplan
