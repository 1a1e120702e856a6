#pragma once

#include <bit>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "copyplan/backends/transfer.hpp"
#include "copyplan/planner/error.hpp"

struct CUstream_st;

namespace copyplan {

class Sharing;

/// A queue of work that runs in order. It owns nothing, and converts to and from `cudaStream_t`.
/// `Stream{}` is the default stream.
class Stream {
 public:
  Stream() = default;
  Stream(CUstream_st* stream) : handle_(stream) {}
  /// For backends whose streams are not CUDA's.
  static Stream from_handle(void* handle) { return static_cast<CUstream_st*>(handle); }

  operator CUstream_st*() const { return handle_; }
  [[nodiscard]] void* handle() const { return handle_; }

 private:
  CUstream_st* handle_ = nullptr;
};

/// A point in a stream. `Fence{}` has already been passed.
class Fence {
 public:
  /// What a backend implements. Both calls throw if work between the stream's previous fence and
  /// this one failed, or waited for a fence that did.
  class Signal {
   public:
    virtual ~Signal() = default;
    virtual bool ready() = 0;
    virtual void wait() = 0;
  };

  Fence() = default;
  explicit Fence(std::shared_ptr<Signal> signal) : signal_(std::move(signal)) {}

  /// Whether all work before it has finished. Never blocks.
  [[nodiscard]] bool ready() const { return !signal_ || signal_->ready(); }
  void wait() const {
    if (signal_) signal_->wait();
  }
  [[nodiscard]] Signal* signal() const { return signal_.get(); }

 private:
  std::shared_ptr<Signal> signal_;
};

/// What is done to transfers before they run.
enum class Checks : std::uint8_t {
  all,   ///< Bounds and overlaps are checked, and blocks adjacent on both sides are merged.
  none,  ///< The caller vouches for them, and they run as they stand.
};

/// Transfers that were checked and laid out once, to be submitted any number of times. Their
/// storage must stay where it is until the last submission has finished.
class Prepared {
 public:
  virtual ~Prepared() = default;
  virtual void submit(Stream stream) = 0;
};

/// Moves bytes between memories. Any number of threads may call one backend at once.
///
/// Work on a stream starts after the stream's earlier work; the transfers of one submission run in
/// any order. Leave what they read and write alone until a later fence has been passed.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  /// Refuses with `overlap` if one's destination overlaps a source or another destination.
  void submit(std::span<const Transfer> transfers, Stream stream, Checks checks = Checks::all);
  void submit(const Transfer& transfer, Stream stream, Checks checks = Checks::all) {
    submit({&transfer, 1}, stream, checks);
  }
  /// Submits to the default stream and waits.
  void copy(std::span<const Transfer> transfers, Checks checks = Checks::all) {
    submit(transfers, {}, checks);
    synchronize({});
  }
  void copy(const Transfer& transfer) { copy({&transfer, 1}); }
  [[nodiscard]] std::unique_ptr<Prepared> prepare(std::span<const Transfer> transfers,
                                                  Checks checks = Checks::all);
  void fill(const Fill& fill, Stream stream);

  // A backend implements the following, and `enqueue`. Where it finishes all work before it
  // returns, the defaults are right.

  /// Its links, each with the cost of one more copy in a submission.
  [[nodiscard]] virtual Topology topology() const = 0;
  /// Aligned to 256 bytes or more, and pinned if in a host's memory. Throws `out_of_memory`.
  [[nodiscard]] virtual Storage allocate(Memory memory, std::uint64_t bytes) = 0;
  /// Work that was queued earlier still finds the storage intact.
  virtual void deallocate(const Storage& storage) noexcept = 0;
  /// For pools. `deallocate_idle` frees what `allocate_pooled` gave, once no queued work uses it,
  /// and need not wait for other work. `deallocate` frees it too.
  [[nodiscard]] virtual Storage allocate_pooled(Memory memory, std::uint64_t bytes) {
    return allocate(memory, bytes);
  }
  virtual void deallocate_idle(const Storage& storage) noexcept { deallocate(storage); }
  /// Pins writable memory that the caller owns.
  virtual void register_host(const Source& /*memory*/) {}
  virtual void unregister_host(const Source& /*memory*/) noexcept {}

  /// A stream for work on a memory. It is not ordered with the default stream.
  [[nodiscard]] virtual Stream create_stream(Memory /*memory*/) { return {}; }
  /// Work that is queued on it still runs.
  virtual void destroy_stream(Stream /*stream*/) noexcept {}
  [[nodiscard]] virtual Fence fence(Stream /*stream*/) { return {}; }
  /// Makes the stream's later work wait for a fence.
  virtual void wait(Stream /*stream*/, const Fence& fence) { fence.wait(); }
  /// Blocks until the stream's work has finished.
  virtual void synchronize(Stream stream) { fence(stream).wait(); }
  /// Tells streams apart, also from one that was destroyed with work still queued.
  [[nodiscard]] virtual std::uint64_t stream_id(Stream stream) {
    return std::bit_cast<std::uintptr_t>(stream.handle());
  }
  /// Whether the stream's work is being recorded in a graph, and not run.
  [[nodiscard]] virtual bool is_capturing(Stream /*stream*/) { return false; }
  /// Whether a failure also fails all later fences of its stream, so that one answers for many.
  [[nodiscard]] virtual bool failures_are_lasting() const { return false; }
  /// Where failures do not last, these two watch a stream that others fence too. `fence_since`
  /// fails if any work queued after `position` failed, and hides no failure from other fences.
  [[nodiscard]] virtual std::uint64_t position(Stream /*stream*/) { return 0; }
  [[nodiscard]] virtual Fence fence_since(Stream stream, std::uint64_t /*position*/) {
    return fence(stream);
  }
  /// Null unless other processes can read its device memory; see `sharing.hpp`.
  [[nodiscard]] virtual Sharing* sharing() { return nullptr; }

 protected:
  /// The transfers and their lists last only for the call. They may be empty.
  virtual void enqueue(std::span<const Transfer> transfers, Stream stream) = 0;
  /// By default, copies the pattern from the host and waits.
  virtual void enqueue_fill(const Fill& fill, Stream stream);
  /// By default, keeps the transfers and enqueues them each time.
  virtual std::unique_ptr<Prepared> record(std::span<const Transfer> transfers);
  /// If true, `enqueue` and `record` get index lists as the caller gave them. If not, the lists are
  /// in the host's memory and in range, and no destination repeats.
  [[nodiscard]] virtual bool resolves_indices() const { return false; }
  /// Throws if a storage of a checked submission is not where it claims to be.
  virtual void check_storage(const Source& /*storage*/) {}

 private:
  void check_storages(std::span<const Transfer> transfers);
  [[nodiscard]] bool needs_resolving(std::span<const Transfer> transfers) const;
  void resolve_and_enqueue(std::span<const Transfer> transfers, Stream stream);
};

/// Owns a backend's stream, or what it has allocated or registered.
template <class Resource, auto Release>
class Owned {
 public:
  Owned() = default;
  Owned(Backend& backend, const Resource& resource) : backend_(&backend), resource_(resource) {}
  Owned(Owned&& other) noexcept { swap(other); }
  Owned& operator=(Owned&& other) noexcept {
    Owned(std::move(other)).swap(*this);
    return *this;
  }
  ~Owned() {
    if (backend_ != nullptr) (backend_->*Release)(resource_);
  }

  [[nodiscard]] const Resource& get() const { return resource_; }
  operator const Resource&() const { return resource_; }

 private:
  void swap(Owned& other) noexcept {
    std::swap(backend_, other.backend_);
    std::swap(resource_, other.resource_);
  }

  Backend* backend_ = nullptr;
  Resource resource_{};
};

struct OwnedStream : Owned<Stream, &Backend::destroy_stream> {
  OwnedStream() = default;
  OwnedStream(Backend& backend, Memory memory) : Owned(backend, backend.create_stream(memory)) {}
  operator CUstream_st*() const { return get(); }
};

struct OwnedStorage : Owned<Storage, &Backend::deallocate> {
  OwnedStorage() = default;
  OwnedStorage(Backend& backend, Memory memory, std::uint64_t bytes)
      : Owned(backend, backend.allocate(memory, bytes)) {}
  operator Source() const { return get(); }
};

/// Keeps the caller's host memory pinned while it lives.
struct Registration : Owned<Source, &Backend::unregister_host> {
  Registration() = default;
  Registration(Backend& backend, const void* data, std::uint64_t bytes)
      : Owned(backend, pin(backend, {host(), data, bytes})) {}

 private:
  static Source pin(Backend& backend, const Source& memory) {
    backend.register_host(memory);
    return memory;
  }
};

}  // namespace copyplan
