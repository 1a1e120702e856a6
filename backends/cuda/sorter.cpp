#include "cuda/sorter.hpp"

#include <algorithm>
#include <bit>

#include "pieces.hpp"

namespace copyplan::cuda {

Group group_of(const Transfer& transfer, Route route) {
  const Strided shape = transfer.shape.reduced();
  Group group{
      .route = route, .width = shape.width(), .runs = shape.runs(), .items = transfer.items()};
  group.is_pitched = shape.dims() == 2 && shape.pitched();
  group.is_permuted = detail::is_permuted(shape);
  group.is_indexed = transfer.indexing.has_value();
  group.has_gpu_list = transfer.indexing && transfer.indexing->has_gpu_list();
  group.host_width = shape.width();
  if (is_over_link(route) && shape.dims() > 1) {
    const bool is_upload = route == Route::upload;
    const Transfer turned =
        facing(transfer, is_upload ? detail::Side::source : detail::Side::destination);
    for (const Axis& axis : turned.shape.axes()) {
      if (magnitude(is_upload ? axis.from : axis.to) != group.host_width) break;
      group.host_width *= axis.count;
    }
  }
  return group;
}

EngineCopy engine_copy(const Machine& machine, const Transfer& transfer, std::uint64_t from,
                       std::uint64_t to, const Pitched& shape) {
  EngineCopy copy{transfer.source(from), transfer.target(to), shape};
  copy.is_over_host_link = transfer.from.memory.is_gpu != transfer.to.memory.is_gpu;
  if (!copy.is_over_host_link && transfer.from.memory != transfer.to.memory) {
    copy.from_device = machine.device_of(transfer.from.memory);
    copy.to_device = machine.device_of(transfer.to.memory);
  }
  return copy;
}

std::optional<Machine::Pinned> Sorter::pinned_around(Address address, int device) {
  constexpr std::size_t kRemembered = 8;
  constexpr std::size_t kPageableQuestions = 16;
  for (const Known& known : known_) {
    if (known.device == device && covers(known.pinned.addresses, Range{address, address + 1})) {
      return known.pinned;
    }
  }
  // The driver gives no range for pageable memory, so each storage would need a call. The ring is
  // right for any host memory, and by now the submission goes through it anyway.
  if (pageable_seen_ >= kPageableQuestions) return std::nullopt;
  const Visit visit(machine_.context_on(device));
  const std::optional<Machine::Pinned> pinned = Machine::pinned_around(address);
  if (!pinned) {
    ++pageable_seen_;
  } else {
    if (known_.size() == kRemembered) known_.pop_back();
    known_.insert(known_.begin(), {*pinned, device});
  }
  return pinned;
}

// Returns the storage's address for a kernel on `device`, and notes what stands in the way.
Address Sorter::locate(const Source& storage, int device, Group& group) {
  const auto address = std::bit_cast<Address>(storage.data);
  if (storage.memory.is_gpu) {
    if (group.kernel_allowed && machine_.device_of(storage.memory) != device) {
      const Visit visit(machine_.context_on(device));  // Memory from a pool ignores peer access.
      group.kernel_allowed = attributes_of(storage.data).devicePointer == storage.data;
    }
    return address;
  }
  const std::optional<Machine::Pinned> first = pinned_around(address, device);
  std::optional<Machine::Pinned> last = first;
  while (last && last->addresses.end < address + storage.bytes) {
    last = pinned_around(last->addresses.end, device);
    group.straddles = true;
    group.kernel_allowed &= last && last->to_mapped == first->to_mapped;
  }
  group.pageable |= !last;
  group.kernel_allowed &= first && first->to_mapped;
  return address + (first ? first->to_mapped.value_or(0) : 0);
}

bool Sorter::can_read(const Indices& indices, int device) const {
  return !indices.is_on_gpu() || machine_.device_of(indices.memory) == device;
}

// For a few small blocks: no engine takes one that lies across the edge of a registration.
bool Sorter::is_all_pageable(const Transfer& transfer) {
  bool all = true;
  transfer.for_each_block([&](const Block& block) {
    const std::byte* const first =
        transfer.to.memory.is_gpu ? transfer.source(block.from) : transfer.target(block.to);
    all = all && (block.bytes == 0 ||
                  !(Machine::is_pinned(first) || Machine::is_pinned(first + block.bytes - 1)));
  });
  return all;
}

// The device whose kernel would move a transfer. It may be unable to.
int Sorter::kernel_device(const Transfer& transfer, Route route) {
  if (route == Route::host) return device_;
  if (route == Route::upload) return machine_.device_of(transfer.to.memory);
  const int from = machine_.device_of(transfer.from.memory);
  if (route != Route::peer) return from;
  const int to = machine_.device_of(transfer.to.memory);
  const int first = device_ == to ? to : from;
  const int second = device_ == to ? from : to;
  return machine_.reaches(first, second) || !machine_.reaches(second, first) ? first : second;
}

void Sorter::add(const Transfer& transfer) {
  if (!transfer.is_list() && (transfer.shape.empty() || transfer.items() == 0)) return;
  const Route route = route_of(machine_, transfer);
  const int device = kernel_device(transfer, route);
  // A long list is judged as short blocks; its long ones go to the engines as they are met.
  Group group = transfer.is_list() ? Group{route} : group_of(transfer, route);
  if (transfer.is_list() && company_ <= kFewCopies) {
    group.width = std::ranges::max(transfer.blocks, {}, &Block::bytes).bytes;
  }
  group.company = company_;
  group.is_streamed = is_streamed_;
  group.kernel_allowed = machine_.may_launch() && (!capturing_ || device == device_);
  if (route == Route::peer) {
    group.kernel_allowed &= machine_.reaches(device, machine_.device_of(transfer.from.memory)) &&
                            machine_.reaches(device, machine_.device_of(transfer.to.memory));
  }
  const Ends ends{locate(transfer.from, device, group), locate(transfer.to, device, group)};
  if (group.has_gpu_list) {
    group.kernel_allowed &= can_read(transfer.indexing->from.indices, device) &&
                            can_read(transfer.indexing->to.indices, device);
    if (group.pageable || !group.kernel_allowed) return unreadable.push_back(&transfer);
  }
  group.detour_allowed = !group.straddles;
  const Mechanism mechanism = choose(group);
  any_gpu_list |= group.has_gpu_list;
  any_detour |= mechanism == Mechanism::detour;
  if (mechanism == Mechanism::ring || (group.pageable && !is_all_pageable(transfer))) {
    return staged.push_back(&transfer);
  }
  any_pageable |= group.pageable;
  const Lane lane{capturing_ ? device_ : device, route == Route::download};
  direct.push_back({&transfer, route, lane, mechanism, group.straddles, is_streamed_, ends});
}

// Downloads keep a lane of their own only if they and the uploads are worth a fork and a join.
void Sorter::split_directions() {
  constexpr std::uint64_t kWorthAFork = 512 << 10;
  std::uint64_t up = 0;
  std::uint64_t down = 0;
  for (const Item& item : direct) {
    const std::span<const Block> list = item.transfer->blocks;
    const std::uint64_t about = list.empty() ? item.transfer->bytes() : list[0].bytes * list.size();
    if (item.route == Route::upload) up += about;
    if (item.route == Route::download) down += about;
  }
  if (!capturing_ && std::min(up, down) >= kWorthAFork) return;
  for (Item& item : direct) item.lane.is_download = false;
}

void Sorter::sort(std::span<const Transfer> transfers, int device, bool capturing,
                  bool is_streamed) {
  device_ = device;
  capturing_ = capturing;
  is_streamed_ = is_streamed;
  direct.clear();
  staged.clear();
  known_.clear();
  pageable_seen_ = 0;
  any_pageable = false;
  any_gpu_list = false;
  any_detour = false;
  unreadable.clear();
  company_ = 0;
  for (const Transfer& transfer : transfers)
    company_ += std::max<std::size_t>(transfer.blocks.size(), 1);
  for (const Transfer& transfer : transfers) add(transfer);
  any_pageable |= !staged.empty();
  split_directions();
  const auto key = [](const Item& item) {
    const std::span<const Block> list = item.transfer->blocks;
    return std::tuple(item.lane, list.data(), list.size(), item.transfer);
  };
  if (!std::ranges::is_sorted(direct, {}, key)) std::ranges::sort(direct, {}, key);
}

}  // namespace copyplan::cuda
