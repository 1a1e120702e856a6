// Gives a backend transfers directly, with no directory, and then a planner's schedule.

#include <array>
#include <copyplan/backends/bind.hpp>
#include <copyplan/backends/mock.hpp>
#include <copyplan/planner.hpp>
#include <numeric>
#include <vector>

using namespace copyplan;

namespace {

constexpr Index kBlockBytes = 4096;
constexpr Index kPoolBytes = 16 * kBlockBytes;

std::vector<unsigned> contents(Backend& backend, const Storage& storage) {
  std::vector<unsigned> words(storage.bytes / sizeof(unsigned));
  backend.copy({storage, {host(), words.data(), storage.bytes}});
  return words;
}

bool swaps_blocks(Backend& backend, const std::vector<unsigned>& words) {
  const OwnedStream stream(backend, gpu(0));
  const OwnedStorage keys(backend, gpu(0), kPoolBytes);
  const OwnedStorage values(backend, gpu(0), kPoolBytes);
  const OwnedStorage saved_keys(backend, host(), kPoolBytes);
  const OwnedStorage saved_values(backend, host(), kPoolBytes);
  backend.copy({{host(), words.data(), kPoolBytes}, keys});
  backend.copy({keys, values});

  const std::vector<BlockPair> pairs{{7, 0}, {8, 1}, {3, 2}};  // From block, to block.
  const std::vector<Block> blocks = blocks_of(pairs, kBlockBytes);
  const std::array transfers{Transfer(keys, saved_keys, blocks),
                             Transfer(values, saved_values, blocks)};
  backend.submit(transfers, stream);
  backend.fence(stream).wait();

  const auto first_word = [](Index block) { return block * kBlockBytes / sizeof(unsigned); };
  const bool is_right = contents(backend, saved_keys)[first_word(1)] == words[first_word(8)];

  const std::unique_ptr<Prepared> swap_out = backend.prepare(transfers);
  for (int step = 0; step < 3; ++step) swap_out->submit(stream);
  backend.synchronize(stream);

  return is_right && contents(backend, saved_values)[first_word(2)] == words[first_word(3)];
}

bool runs_a_schedule(Backend& backend, std::vector<unsigned> words) {
  const Shape shape({words.size()}, sizeof(unsigned));
  const OwnedStream stream(backend, gpu(0));
  const Storage on_host{host(), words.data(), shape.bytes()};
  const OwnedStorage on_gpu(backend, gpu(0), shape.bytes());

  Directory directory(shape, backend.topology());
  const ReplicaId cpu = directory.add_replica({.valid = shape.whole()});
  const ReplicaId a = directory.add_replica({.memory = gpu(0)});
  const std::array placements{Placement{on_host, directory.layout(cpu)},
                              Placement{on_gpu, directory.layout(a)}};
  const Schedule schedule = directory.plan({a, shape.whole()});
  directory.commit(schedule);
  submit(backend, schedule, placements, stream);

  backend.synchronize(stream);
  return contents(backend, on_gpu) == words;
}

}  // namespace

int main() {
  MockBackend backend;
  std::vector<unsigned> words(kPoolBytes / sizeof(unsigned));
  std::iota(words.begin(), words.end(), 0);
  return swaps_blocks(backend, words) && runs_a_schedule(backend, words) ? 0 : 1;
}
