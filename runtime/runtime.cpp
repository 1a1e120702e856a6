#include "copyplan/runtime/runtime.hpp"

#include "allocator.hpp"

namespace copyplan {

Runtime::Runtime(Backend& backend, RuntimeOptions options)
    : core_(new detail::Core(backend, std::move(options)), [](detail::Core* core) {
        if (!core->is_inherited()) delete core;
      }) {}

Backend& Runtime::backend() const { return core_->backend; }

void Runtime::synchronize() const {
  core_->run([&] { core_->synchronize(); });
}

void Runtime::set_budget(Memory memory, std::uint64_t bytes) const {
  core_->run([&] { core_->allocator->set_budget(memory, bytes); });
}

std::uint64_t Runtime::used_bytes(Memory memory) const {
  const auto lock = core_->lock.glance();
  return core_->allocator->used(memory);
}

std::map<std::pair<Memory, Memory>, LinkCounters> Runtime::counters() const {
  const auto lock = core_->lock.glance();
  return core_->counters;
}

}  // namespace copyplan
