#include "copyplan/runtime/runtime.hpp"

#include "core.hpp"

namespace copyplan {
namespace {

void delete_unless_inherited(const detail::Core* core) {
  if (!core->is_inherited()) delete core;
}

}  // namespace

Runtime::Runtime(Backend& backend, RuntimeOptions options)
    : core_(new detail::Core(backend, std::move(options)), delete_unless_inherited) {}

Backend& Runtime::backend() const { return core_->backend; }

void Runtime::synchronize() const {
  core_->run([&] { core_->synchronize(); });
}

void Runtime::set_budget(Memory memory, std::uint64_t bytes) const {
  core_->run([&] { core_->allocator.set_budget(memory, bytes); });
}

void Runtime::trim() const {
  core_->run([&] { core_->allocator.trim_or_restart(); });
}

std::uint64_t Runtime::used_bytes(Memory memory) const {
  const auto lock = core_->lock.glance();
  return core_->allocator.pool(memory).used();
}

std::map<std::pair<Memory, Memory>, LinkCounters> Runtime::counters() const {
  const auto lock = core_->lock.glance();
  return core_->counters;
}

}  // namespace copyplan
