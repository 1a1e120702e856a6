#include "copyplan/backends/host.hpp"

#include <algorithm>
#include <mutex>
#include <new>

#include "bounds.hpp"
#include "host/copier.hpp"
#include "host/system.hpp"

namespace copyplan {
namespace {

constexpr std::align_val_t kAlignment{256};

unsigned threads_for(const HostOptions& options) {
  constexpr unsigned kMostByDefault = 16;
  if (options.threads > 256) detail::invalid("threads must be at most 256");
  return options.threads > 0 ? options.threads : std::min(detail::usable_cores(), kMostByDefault);
}

void check_on_host(Memory memory) {
  if (memory.is_gpu) {
    detail::fail(ErrorCode::unsupported, "storage in ", memory,
                 " needs a local backend that has GPUs, not the host backend");
  }
}

}  // namespace

struct HostBackend::Impl {
  explicit Impl(unsigned count) : threads(count), copier(count) {}

  unsigned threads;
  std::mutex mutex;
  detail::CopyWork work;
  detail::HostCopier copier;
};

HostBackend::HostBackend(HostOptions options)
    : impl_(std::make_unique<Impl>(threads_for(options))) {}
HostBackend::~HostBackend() = default;

unsigned HostBackend::threads() const { return impl_->threads; }

Topology HostBackend::topology() const {
  constexpr double kRunNs = 5;
  Link link = Topology::default_link(host(), host());
  link.latency_ns = kRunNs;
  return Topology({link});
}

Storage HostBackend::allocate(Memory memory, std::uint64_t bytes) {
  check_on_host(memory);
  if (bytes == 0) return {memory};
  void* const data = bytes < kByteLimit ? ::operator new(bytes, kAlignment, std::nothrow) : nullptr;
  if (data == nullptr) {
    detail::fail(ErrorCode::out_of_memory, "the host has no room for ", bytes, " bytes");
  }
  return {memory, data, bytes};
}

void HostBackend::deallocate(const Storage& storage) noexcept {
  ::operator delete(storage.data, kAlignment);
}

void HostBackend::enqueue(std::span<const Transfer> transfers, Stream /*stream*/) {
  constexpr Index kCacheBytesPerThread = 1 << 20;
  constexpr Index kSharedCacheBytes = 4 << 20;
  Index weight = 0;
  for (const Transfer& transfer : transfers) {
    check_on_host(transfer.from.memory);
    check_on_host(transfer.to.memory);
    weight += detail::weight_of(transfer);
  }
  const bool fits_caches = weight < kSharedCacheBytes + kCacheBytesPerThread * impl_->threads;
  const detail::Stores stores = fits_caches ? detail::Stores::cached : detail::Stores::streamed;

  // While another caller has the helpers, this one copies by itself.
  std::unique_lock lock(impl_->mutex, std::defer_lock);
  if (weight < detail::HostCopier::kWorthSharing || impl_->threads == 1 || !lock.try_lock()) {
    for (const Transfer& transfer : transfers) detail::copy_on_this_thread(transfer, stores);
    return;
  }
  impl_->copier.expect(weight);
  impl_->work.clear();
  impl_->work.stores = stores;
  for (const Transfer& transfer : transfers) {
    if (const detail::PageWork pages(transfer); pages.grains() > 0) impl_->copier.run(pages);
    impl_->work.add(transfer);
  }
  impl_->copier.run(impl_->work);
}

void HostBackend::check_storage(const Source& storage) { check_on_host(storage.memory); }

}  // namespace copyplan
