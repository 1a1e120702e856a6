#include "buffers/tenure.hpp"

namespace copyplan::detail::inline runtime {

Tenure::Tenure(std::shared_ptr<Core> core, Memory memory, std::uint64_t bytes,
               std::optional<Stream> stream)
    : core_(std::move(core)), stream_(stream.value_or(Stream())) {
  Backend& backend = core_->backend;
  // A graph outlives its capture, so what it uses cannot go back in the capturing stream's order.
  if (!stream || bytes == 0 || backend.is_capturing(*stream)) {
    storage_ = core_->run([&] { return core_->allocator.allocate(memory, bytes); });
    return;
  }
  // The host's own code may use its memory at once, outside any stream's order.
  const std::uint64_t id = memory.is_gpu ? backend.stream_id(*stream) : kNoStream;
  core_->run([&] {
    core_->watch([&] { core_->history.tidy(); });
    Lease lease = core_->allocator.lease(memory, bytes, id);
    std::erase_if(lease->marks,
                  [&](const Mark& mark) { return core_->history.is_forgotten(mark); });
    for (const Mark& mark : lease->marks) {
      if (!memory.is_gpu) {
        core_->lock.let_go_for([&] { outlast(mark.fence); });
      } else if (mark.stream != id) {
        backend.wait(*stream, mark.fence);
      }
    }
    lease_ = std::move(lease);
  });
  storage_ = lease_->storage;
}

Tenure::Tenure(std::shared_ptr<Core> core, const Storage& storage,
               std::function<void(void*)> deleter)
    : core_(std::move(core)), storage_(storage), deleter_(std::move(deleter)) {}

// Returns false if the stream can no longer be fenced.
bool Tenure::give_back_in_order() noexcept {
  Backend& backend = core_->backend;
  const std::lock_guard lock(core_->lock);
  try {
    const std::uint64_t id = core_->enter(stream_);
    for (const Mark& use : uses_) {
      if (use.stream != id) backend.wait(stream_, use.fence);
    }
    Work work{{}, backend.position(stream_)};
    lease_->marks.assign(1, core_->history.record(work, stream_));
  } catch (...) {
    return false;
  }
  lease_.reset();
  return true;
}

void Tenure::release() noexcept {
  for (const Mark& use : std::exchange(uses_, {})) outlast(use.fence);
  if (lease_) {
    for (const Mark& mark : lease_->marks) outlast(mark.fence);
  }
  const std::lock_guard lock(core_->lock);
  if (lease_) {
    Pool& pool = *lease_->pool;
    pool.disown(std::move(lease_));
  } else if (!deleter_) {
    core_->allocator.pool(storage_.memory).forget(storage_.bytes);
  }
  storage_ = {storage_.memory};
}

Tenure::~Tenure() {
  if (core_->is_inherited()) {
    std::ignore = lease_.release();
    return;
  }
  const Storage storage = storage_;
  if (storage.data == nullptr || (lease_ && give_back_in_order())) return;
  if (!deleter_) core_->backend.deallocate(storage);
  release();
  if (deleter_) deleter_(storage.data);
}

void Tenure::begin(Stream stream, bool follows_uses) const {
  Backend& backend = core_->backend;
  const bool follows_last_owner =
      lease_ && !lease_->marks.empty() && stream.handle() != stream_.handle();
  if ((!follows_uses && !follows_last_owner) || backend.is_capturing(stream)) return;
  const auto lock = core_->lock.glance();
  if (follows_last_owner) {
    for (const Mark& mark : lease_->marks) {
      if (!core_->history.is_forgotten(mark)) backend.wait(stream, mark.fence);
    }
  }
  if (follows_uses) {
    for (const Mark& use : uses_) backend.wait(stream, use.fence);
  }
}

// A captured call runs when its graph does, which only the caller knows.
void Tenure::note_use(Stream stream) {
  Backend& backend = core_->backend;
  if (backend.is_capturing(stream)) return;
  Mark use{0, backend.stream_id(stream), backend.fence_since(stream, backend.position(stream))};
  const auto lock = core_->lock.glance();
  std::erase_if(uses_, [&](const Mark& old) { return old.stream == use.stream; });
  if (uses_.size() == uses_.capacity())
    std::erase_if(uses_, [](const Mark& old) { return has_ended(old.fence); });
  uses_.push_back(std::move(use));
}

}  // namespace copyplan::detail::inline runtime
