// Merging, the overlap check, the choice of a mechanism, the kernels' indexing and the CPU's
// copier.

#include <list>

#include "copyplan/backends/batch.hpp"
#include "copyplan/backends/host.hpp"
#include "cuda/block_tables.hpp"
#include "cuda/mechanism.hpp"
#include "kit/kernels_on_host.hpp"
#include "kit/mixture.hpp"
#include "kit/views.hpp"
#include "pieces.hpp"
#include "target.hpp"

void* copyplan::cuda::word_on_host(Address address, std::size_t bytes) {
  fuzz::require((address & (bytes - 1)) == 0, "a kernel used a misaligned address");
  return std::bit_cast<void*>(address);
}

namespace copyplan::fuzz {
namespace {

// Runs launches on the CPU.
struct Processor final : cuda::Fuser::Sink {
  cuda::Address keep_table(std::span<const std::byte> table, std::uint32_t /*turns*/) override {
    require(!inline_only, "a table was not inline");
    require(table.size() <= cuda::Fuser::kMaxTableBytes, "a table passes its page");
    return std::bit_cast<cuda::Address>(tables.emplace_back(table.begin(), table.end()).data());
  }
  cuda::Address zeroed(std::uint64_t bytes) override {
    return std::bit_cast<cuda::Address>(tables.emplace_back(bytes).data());
  }
  void launch(const cuda::Launch& launch) override {
    testing::run_claim_kernel(launch);
    if (launch.parameters.job().kind == cuda::Job::Kind::tiles) {
      testing::run_permute_kernel(launch);
    } else {
      testing::run_copy_kernel(launch, 3);
    }
  }

  bool inline_only = false;
  std::list<std::vector<std::byte>> tables;
};

void run_on_kernels(testing::Random& random, std::span<const Transfer> transfers) {
  Processor processor;
  processor.inline_only = random.percent(30);
  cuda::Fuser fuser;
  cuda::BlockTables tables(fuser);
  fuser.begin(processor, {processor.inline_only, random.pick<Index>({0, 1000})});
  for (const Transfer& transfer : transfers) {
    const cuda::Ends ends{std::bit_cast<cuda::Address>(transfer.from.data),
                          std::bit_cast<cuda::Address>(transfer.to.data)};
    if (!transfer.is_list()) {
      const bool in_tiles =
          transfer.shape.width() < 128 && transfer.items() < 9 && random.percent(70);
      fuser.add(facing(transfer, detail::Side::destination), {&ends, 1}, in_tiles);
      continue;
    }
    tables.add(transfer.blocks, {&ends, 1}, 60'000);
    for (const Block& block : tables.passed_over) {
      std::memcpy(transfer.target(block.to), transfer.source(block.from), block.bytes);
    }
  }
  fuser.flush();
}

// Runs the transfers by the kernels or by the CPU's copier, and compares that with plain copies.
void check_bytes(testing::Random& random, std::span<const Transfer> given,
                 std::span<const Transfer> merged, std::vector<std::byte>& bytes) {
  std::vector<std::byte> expected = bytes;
  for (const Transfer& transfer : given) {
    transfer.for_each_block([&](const Block& block) {
      std::copy_n(transfer.source(block.from), block.bytes,
                  expected.begin() + (transfer.target(block.to) - bytes.data()));
    });
  }
  if (random.percent(30)) {
    HostBackend({.threads = random.pick({1U, 2U})}).copy(given);
  } else {
    run_on_kernels(random, merged);
  }
  require(bytes == expected, "the bytes are wrong");
}

// A view, or items of that shape which lists select.
void check_tensor(testing::Random& random, const Storage& from, const Storage& to,
                  std::vector<std::byte>& bytes) {
  const Index items = random.pick<Index>({1, 1, 4, 50});
  const Index room = from.bytes / items;
  Transfer transfer = testing::Views(random, room).between(from, to);
  const Index count = random.between(1, 2 * items);
  const std::array lists{testing::RandomIndices(random, count, items),
                         testing::RandomIndices(random, count, items)};
  const auto table_of = [&](const testing::RandomIndices& list) {
    const bool is_listed = count > items || &list == lists.data() || random.percent(50);
    const Indices indices = is_listed ? list.on(host(), list.words.data()) : Indices();
    return Table{items, static_cast<Stride>(room), indices, list.wraps};
  };
  const Index first = random.below(2);
  if (items > 1)
    transfer.indexing.emplace(table_of(lists.at(first)), table_of(lists.at(1 - first)));
  Batch batch;
  Transfer merged = batch.merge({&transfer, 1}).front();
  if (merged.indexing && random.percent(50)) merged.indexing->to.indices.memory = gpu(0);
  check_bytes(random, {&transfer, 1}, {&merged, 1}, bytes);
}

void check_choice(testing::Random& random) {
  const cuda::Group group{.route = static_cast<cuda::Route>(random.below(5)),
                          .width = Index{1} << random.below(40),
                          .company = random.between(1, 9),
                          .runs = Index{1} << random.below(20),
                          .host_width = Index{1} << random.below(20),
                          .is_permuted = random.percent(50),
                          .pageable = random.percent(30),
                          .straddles = random.percent(30),
                          .kernel_allowed = random.percent(70)};
  const cuda::Mechanism chosen = choose(group);
  const bool launches = chosen != cuda::Mechanism::engine && chosen != cuda::Mechanism::ring;
  require(!launches || (group.kernel_allowed && !group.pageable), "a kernel cannot do that");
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
  const Storage from{host(), bytes.data(), half};
  const Storage to{host(), &bytes[half], half};
  if (random.percent(50)) return check_tensor(random, from, to, bytes);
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
  check_bytes(random, mixture.transfers, merged, bytes);
}

}  // namespace copyplan::fuzz
