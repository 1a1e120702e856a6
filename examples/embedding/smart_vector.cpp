// A vector in the manner of SkePU's, whose devices keep copies of parts of it. A directory takes
// the place of the flags that such a copy would have. The devices here are plain memory, so every
// element that is delivered is compared with what was last written.

#include <algorithm>
#include <copyplan/planner.hpp>
#include <cstring>
#include <random>

#include "expect.hpp"

using namespace copyplan;

namespace {

class SmartVector {
 public:
  explicit SmartVector(Index size) : directory_(Shape({size}, sizeof(float))) {
    directory_.add_replica({.valid = {0, size}});
    storage_.emplace_back(size, 1.0F);
  }

  ReplicaId add_device_copy(unsigned device, Range part) {
    storage_.emplace_back(part.size());
    return directory_.add_replica({.memory = gpu(device), .window = part});
  }

  [[nodiscard]] Range part_of(ReplicaId copy) const { return directory_.window(copy)[0]; }

  /// Makes a range current in one copy, and returns its first element there.
  float* access(ReplicaId copy, Range range, Operation op) {
    planner_.plan(directory_, {copy, range, op}, options_, schedule_);
    directory_.commit(schedule_);
    for (const Copy& each : schedule_) {
      std::memcpy(bytes_of(each.to) + each.to_offset, bytes_of(each.from) + each.from_offset,
                  each.bytes);
    }
    return &storage_[copy][range.begin - part_of(copy).begin];
  }

 private:
  std::byte* bytes_of(ReplicaId copy) {
    return reinterpret_cast<std::byte*>(storage_[copy].data());
  }

  Directory directory_;
  Planner planner_;
  Options options_;
  Schedule schedule_;
  std::vector<std::vector<float>> storage_;
};

}  // namespace

int main() {
  constexpr Index kSize = 1000;
  std::mt19937 random(1);
  const auto inside = [&](Range range) {
    const Index begin = range.begin + random() % range.size();
    return Range{begin, begin + 1 + random() % (range.end - begin)};
  };
  SmartVector vector(kSize);
  std::vector<float> truth(kSize, 1.0F);
  for (unsigned i = 0; i < 40; ++i) vector.add_device_copy(i % 4, inside({0, kSize}));

  for (int step = 0; step < 5000; ++step) {
    const auto copy = static_cast<ReplicaId>(random() % 41);
    const Range range = inside(vector.part_of(copy));
    const bool writes = random() % 2 == 0;
    float* const elements = vector.access(copy, range, writes ? Operation::write : Operation::read);
    expect(std::equal(elements, elements + range.size(), &truth[range.begin]), "the latest values");
    if (!writes) continue;
    std::fill_n(elements, range.size(), static_cast<float>(step));
    std::fill_n(&truth[range.begin], range.size(), static_cast<float>(step));
  }
  std::cout << "every element was right\n";
}
