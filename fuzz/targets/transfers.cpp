// Merging, the overlap check, the choice of a mechanism and the fused kernel's indexing.

#include <list>

#include "copyplan/backends/batch.hpp"
#include "copyplan/planner/error.hpp"
#include "cuda/fuser.hpp"
#include "cuda/mechanism.hpp"
#include "kit/mixture.hpp"
#include "target.hpp"

namespace copyplan::fuzz {
namespace {

// Runs launches on the CPU.
struct Processor final : cuda::Fuser::Sink {
  cuda::Address keep_table(std::span<const std::byte> table) override {
    require(table.size() <= cuda::Fuser::kMaxTableBytes, "a table passes its page");
    return std::bit_cast<cuda::Address>(tables.emplace_back(table.begin(), table.end()).data());
  }
  void launch(const cuda::Launch& launch) override {
    unsigned job = 0;
    for (std::uint64_t item = 0; item < launch.parameters.tiles * cuda::kThreads; ++item) {
      const cuda::Run run =
          find_run(launch.parameters, job, item / cuda::kThreads, item % cuda::kThreads);
      const unsigned lanes = 1U << launch.parameters.jobs[job].lane_shift;
      for (unsigned lane = 0; run.bytes > 0 && lane < lanes; ++lane) move_run(run, lane, lanes);
    }
  }
  void pass_on(const Block& block) override {
    std::memcpy(current->target(block.to), current->source(block.from), block.bytes);
  }

  std::list<std::vector<std::byte>> tables;
  const Transfer* current = nullptr;
};

void check_choice(testing::Random& random) {
  const cuda::Group group{static_cast<cuda::Route>(random.below(5)),
                          {Index{1} << random.below(40), random.between(1, 2)},
                          random.between(1, 9),
                          random.percent(30),
                          random.percent(30),
                          random.percent(70)};
  const cuda::Mechanism chosen = choose(group);
  require(chosen != cuda::Mechanism::kernel || (group.kernel_allowed && !group.pageable),
          "a kernel cannot do that");
  require(chosen != cuda::Mechanism::engine ||
              (group.route != cuda::Route::host && (group.pageable || !group.straddles)),
          "an engine cannot do that");
}

bool clash(std::span<const Transfer> transfers, const std::byte* base, std::size_t size) {
  std::vector<bool> used(size);
  bool found = false;
  for (const bool writing : {false, true}) {
    for (const Transfer& transfer : transfers) {
      transfer.for_each_block([&](const Block& block) {
        const auto first =
            used.begin() +
            ((writing ? transfer.target(block.to) : transfer.source(block.from)) - base);
        const auto last = first + static_cast<std::ptrdiff_t>(block.bytes);
        found |= writing && std::find(first, last, true) != last;
        std::fill(first, last, true);
      });
    }
  }
  return found;
}

}  // namespace

void run(std::span<const std::uint8_t> input) {
  testing::Random random(input);
  check_choice(random);
  const std::uint64_t half = random.pick<std::uint64_t>({4096, 4096, 160'000});
  std::vector<std::byte> bytes(2 * half);
  random.fill(bytes);
  const Storage from{gpu(0), bytes.data(), half};
  const Storage to{gpu(0), &bytes[half], half};
  const bool inline_only = random.percent(30);
  const bool may_clash = random.percent(40);
  const Transfer stray(random.pick({from, to}), random.pick({from, to}), random.below(3000),
                       random.below(3000),
                       {{random.between(1, 4), random.between(1, 40)},
                        {random.between(4, 24)},
                        {random.between(4, 24)}});
  testing::Mixture mixture;
  mixture.add(random, from, to);
  if (may_clash) mixture.transfers.push_back(stray);

  Batch batch;
  std::span<const Transfer> merged;
  const bool must_refuse = clash(mixture.transfers, bytes.data(), bytes.size());
  try {
    merged = batch.merge(mixture.transfers);
  } catch (const Error& error) {
    return require(must_refuse && error.code == ErrorCode::overlap, error.what());
  }
  require(!must_refuse, "an overlap was missed");

  std::vector<std::byte> expected = bytes;
  for (const Transfer& transfer : mixture.transfers) {
    transfer.for_each_block([&](const Block& block) {
      std::copy_n(transfer.source(block.from), block.bytes,
                  expected.begin() + (transfer.target(block.to) - bytes.data()));
    });
  }
  Processor processor;
  cuda::Fuser fuser;
  fuser.begin(processor, inline_only);
  for (const Transfer& transfer : merged) {
    processor.current = &transfer;
    const cuda::Fuser::Ends ends{
        std::bit_cast<cuda::Address>(transfer.source(transfer.from_offset)),
        std::bit_cast<cuda::Address>(transfer.target(transfer.to_offset))};
    if (transfer.is_list()) {
      fuser.add_list(transfer.blocks, {&ends, 1}, 60'000);
    } else {
      transfer.shape.dims() == 1 ? fuser.add_block(ends, {0, 0, transfer.shape.width()})
                                 : fuser.add_strided(ends, *transfer.shape.pitched());
    }
  }
  fuser.finish();
  require(bytes == expected, "the bytes are wrong");
}

}  // namespace copyplan::fuzz
