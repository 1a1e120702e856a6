// A small runtime in SkePU's manner, on the adapter. Its devices are plain memory, so every element
// that it delivers is compared with what was last written.

#include <algorithm>
#include <deque>
#include <random>

#include "expect.hpp"
#include "skepu_adapter.hpp"

namespace {

using namespace skepu_like;

class Vector {
 public:
  explicit Vector(std::size_t size) : host_(size, 1), truth_(size, 1) {}

  std::size_t add_copy(std::size_t first, std::size_t size, unsigned device) {
    container_.copies.push_back(
        {&host_[first], size, device, device_memory_.emplace_back(size, -1).data()});
    return container_.copies.size() - 1;
  }

  void read_on_host(std::size_t first, std::size_t size) {
    fetch(nullptr, &host_[first], size);
    for (DeviceCopy& copy : container_.copies) {
      if (&host_[first] <= copy.host_first && end(copy) <= &host_[first] + size) copy.dirty = false;
    }
  }

  void read_on_device(std::size_t index) {
    DeviceCopy& copy = container_.copies[index];
    fetch(&copy, copy.host_first, copy.size);
    copy.valid = true;
  }

  void write_on_device(std::size_t index) {
    read_on_device(index);
    DeviceCopy& copy = container_.copies[index];
    // One flag cannot say that a part is stale, so an overlapping copy is saved and given up.
    for (DeviceCopy& other : container_.copies) {
      if (&other == &copy || end(other) <= copy.host_first || end(copy) <= other.host_first) {
        continue;
      }
      if (other.dirty) read_on_host(offset(other.host_first), other.size);
      other.valid = false;
    }
    for (std::size_t i = 0; i < copy.size; ++i) {
      copy.data[i] = truth_[offset(copy.host_first) + i] = ++latest_;
    }
    copy.dirty = true;
  }

  std::vector<std::size_t> rounds;  // How many records each round of the latest fetch had.

 private:
  static const float* end(const DeviceCopy& copy) { return copy.host_first + copy.size; }
  std::size_t offset(const float* first) const {
    return static_cast<std::size_t>(first - host_.data());
  }

  void fetch(const DeviceCopy* target, const float* first, std::size_t size) {
    rounds.clear();
    update(container_, target, first, size, [&](const CopyRecords& batch) {
      rounds.push_back(batch.count);
      for (const CopyRecord& record : std::span(batch.records).first(batch.count)) {
        std::copy_n(record.from, record.size, record.to);
      }
    });
    const float* const delivered = target != nullptr ? target->data : first;
    expect(std::equal(delivered, delivered + size, &truth_[offset(first)]), "the latest values");
  }

  std::vector<float> host_;
  std::vector<float> truth_;
  float latest_ = 1;
  std::deque<std::vector<float>> device_memory_;
  Container container_{host_.data(), host_.size(), {}};
};

// Writes 25 small copies, with gaps between them that only the host holds.
void scatter(Vector& vector) {
  for (unsigned i = 0; i < 25; ++i) vector.write_on_device(vector.add_copy(40 * i, 20, i % 4));
}

void rounds_fit_the_caps() {
  Vector vector(1000);
  scatter(vector);
  vector.read_on_device(vector.add_copy(0, 1000, 0));
  expect(vector.rounds == std::vector<std::size_t>{33, 17}, "50 touching copies in two rounds");
  vector.read_on_host(0, 1000);
  expect(vector.rounds == std::vector<std::size_t>{10, 10, 5}, "25 ranges in three rounds");
  vector.read_on_host(0, 1000);
  expect(vector.rounds.empty(), "no copies for a host that is current");
}

void random_use_delivers_the_latest_values() {
  std::mt19937 random(1);
  Vector vector(1000);
  scatter(vector);
  for (unsigned i = 0; i < 15; ++i) vector.add_copy(random() % 500, 1 + random() % 500, i % 4);
  for (int step = 0; step < 2000; ++step) {
    const std::size_t copy = random() % 40;
    const std::size_t first = random() % 1000;
    switch (random() % 8) {
      case 0: vector.read_on_host(first, random() % (1000 - first)); break;
      case 1: vector.read_on_device(25 + copy % 15); break;
      case 2: vector.read_on_device(copy); break;
      default: vector.write_on_device(copy);
    }
  }
}

}  // namespace

int main() {
  rounds_fit_the_caps();
  random_use_delivers_the_latest_values();
  std::cout << "every element was right\n";
}
