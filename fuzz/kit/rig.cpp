#include "kit/rig.hpp"

#include <bit>

#include "common/fail.hpp"

namespace copyplan::testing {

Rig::~Rig() {
  // After a failure, queued work may still point into this object.
  for (const Stream stream : streams_) {
    try {
      backend.synchronize(stream);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it has been reported.
    }
  }
}

Storage Rig::add(Memory memory, std::uint64_t bytes, Pinning pinning) {
  constexpr std::uint64_t kPage = 4096;
  Area& area = areas_.emplace_back();
  area.shadow.resize(bytes);
  random.fill(area.shadow);
  if (memory.is_gpu || pinning == Pinning::allocated) {
    area.allocated = OwnedStorage(backend, memory, bytes);
    area.storage = area.allocated;
    backend.copy({{host(), area.shadow.data(), bytes}, area.storage});
    return area.storage;
  }
  area.own.resize(bytes + 2 * kPage);
  std::byte* const first =
      area.own.data() + (0 - std::bit_cast<std::uintptr_t>(area.own.data())) % kPage;
  std::ranges::copy(area.shadow, first);
  const std::uint64_t cut = pinning == Pinning::registered ? bytes : bytes / 2 / kPage * kPage;
  if (pinning != Pinning::pageable) area.registrations[0] = Registration(backend, first, cut);
  if (pinning == Pinning::twice_registered) {
    area.registrations[1] = Registration(backend, first + cut, bytes - cut);
  }
  return area.storage = {memory, first, bytes};
}

Storage Rig::add_copy(Memory memory, std::span<const std::byte> bytes) {
  const Storage storage = add(memory, bytes.size());
  std::ranges::copy(bytes, shadow_of(storage.data));
  backend.copy({{host(), bytes.data(), bytes.size()}, storage});
  return storage;
}

std::byte* Rig::shadow_of(const void* address) {
  for (Area& area : areas_) {
    const auto offset =
        std::bit_cast<std::uintptr_t>(address) - std::bit_cast<std::uintptr_t>(area.storage.data);
    if (offset < area.storage.bytes) return &area.shadow[offset];
  }
  throw std::logic_error("the storage is not the rig's");
}

void Rig::expect(std::span<const Transfer> transfers) {
  for (Transfer transfer : transfers) {
    if (transfer.indexing) {
      for (Indices* list : {&transfer.indexing->from.indices, &transfer.indexing->to.indices}) {
        if (list->is_on_gpu()) list->data = shadow_of(list->data);
      }
    }
    const std::byte* const from = shadow_of(transfer.from.data);
    std::byte* const to = shadow_of(transfer.to.data);
    transfer.for_each_block(
        [&](const Block& block) { std::copy_n(from + block.from, block.bytes, to + block.to); });
  }
}

void Rig::expect(const Fill& fill) {
  std::byte* const to = shadow_of(fill.to.data);
  Transfer({}, {}, 0, fill.offset, fill.shape).for_each_block([&](const Block& row) {
    for (std::uint64_t i = 0; i < row.bytes; ++i)
      to[row.to + i] = fill.pattern[i % fill.pattern.size()];
  });
}

void Rig::submit(std::span<const Transfer> transfers, Stream stream, Checks checks) {
  backend.submit(transfers, stream, checks);
  expect(transfers);
}

void Rig::compare(const Storage& storage) {
  std::vector<std::byte> found(storage.bytes);
  if (storage.memory == host()) {
    std::copy_n(static_cast<const std::byte*>(storage.data), storage.bytes, found.begin());
  } else {
    backend.copy({storage, {host(), found.data(), found.size()}});
  }
  const std::byte* const expected = shadow_of(storage.data);
  if (std::memcmp(found.data(), expected, found.size()) == 0) return;
  const auto wrong = std::mismatch(found.begin(), found.end(), expected).first - found.begin();
  throw std::runtime_error(
      detail::text("byte ", wrong, " of ", storage.bytes, " in ", storage.memory, " is wrong"));
}

void Rig::check() {
  for (const Stream stream : streams_) backend.synchronize(stream);
  backend.synchronize({});
  for (const Area& area : areas_) compare(area.storage);
}

}  // namespace copyplan::testing
