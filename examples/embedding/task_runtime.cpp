// A small task runtime on tags. It keeps no map of its own: the directory says what to copy, and
// what each copy and each kernel must wait for. Every job starts at once on a thread of its own, so
// only those waits keep the result right.

#include <algorithm>
#include <copyplan/planner.hpp>
#include <cstring>
#include <functional>
#include <future>
#include <map>

#include "expect.hpp"

using namespace copyplan;

namespace {

class TaskRuntime {
 public:
  TaskRuntime(Index size, unsigned devices) : directory_(Shape({size}, sizeof(int))) {
    for (unsigned device = 0; device < devices; ++device) {
      directory_.add_replica({.memory = gpu(device)});
      storage_.emplace_back(size);
    }
  }

  /// Queues a kernel that uses a range on one device. It is given that device's element 0.
  Tag submit(const Request& request, std::function<void(int*)> kernel) {
    const Tag tag = next_tag_++;
    const Schedule schedule = directory_.cut_at_producers(directory_.plan(request));
    directory_.commit(schedule, tag, follows_);

    Jobs before_kernel = jobs_of(follows_.of_access(request.replica));
    // All memories are linked, so no copy waits for another.
    for (std::size_t i = 0; i < schedule.size(); ++i) {
      before_kernel.push_back(start(jobs_of(follows_.of_copy(i)), [this, copy = schedule[i]] {
        const Range range = copy.range[0];
        std::memcpy(&storage_[copy.to][range.begin], &storage_[copy.from][range.begin], copy.bytes);
      }));
    }
    int* const elements = storage_[request.replica].data();
    tasks_[tag] =
        start(before_kernel, [kernel = std::move(kernel), elements] { kernel(elements); });
    return tag;
  }

  /// Waits for all tasks up to one, and forgets them.
  void finish(Tag last) {
    for (auto task = tasks_.begin(); task != tasks_.end() && task->first <= last;
         task = tasks_.erase(task)) {
      task->second.get();
    }
    directory_.retire_through(last);
  }

 private:
  using Jobs = std::vector<std::shared_future<void>>;

  [[nodiscard]] Jobs jobs_of(std::span<const Tag> tags) const {
    Jobs jobs;
    for (const Tag tag : tags) jobs.push_back(tasks_.at(tag));
    return jobs;
  }

  static std::shared_future<void> start(Jobs earlier, std::function<void()> work) {
    return std::async(std::launch::async,
                      [earlier = std::move(earlier), work = std::move(work)]() mutable {
                        for (const std::shared_future<void>& job : std::exchange(earlier, {}))
                          job.get();
                        work();
                      });
  }

  Directory directory_;
  Dependencies follows_;
  std::vector<std::vector<int>> storage_;
  std::map<Tag, std::shared_future<void>> tasks_;
  Tag next_tag_ = 0;
};

}  // namespace

// The devices take turns to add to overlapping ranges.
int main() {
  constexpr Index kSize = 1000;
  TaskRuntime runtime(kSize, 4);
  std::vector<int> truth(kSize);
  runtime.submit({0, {0, kSize}, Operation::overwrite},
                 [](int* all) { std::fill_n(all, kSize, 0); });
  for (Index step = 0; step < 200; ++step) {
    const Range range{step * 137 % 800, step * 137 % 800 + 200};
    const auto mix = [=](int* all) {
      for (Index i = range.begin; i < range.end; ++i)
        all[i] = (all[i] * 3 + static_cast<int>(step)) % 1009;
    };
    const Tag tag =
        runtime.submit({static_cast<ReplicaId>(step % 4), range, Operation::write}, mix);
    mix(truth.data());
    if (tag >= 16) runtime.finish(tag - 16);
  }
  bool is_right = false;
  runtime.finish(runtime.submit(
      {0, {0, kSize}}, [&](int* all) { is_right = std::equal(all, all + kSize, truth.begin()); }));
  expect(is_right, "what the tasks give when they run one by one");
  std::cout << "every element was right\n";
}
