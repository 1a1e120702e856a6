#include <thread>

#include "fixture.hpp"
#include "support/allocations.hpp"

namespace {

using copyplan::mentions;
namespace allocations = copyplan::allocations;

constexpr copyplan_range kAll{0, 1000};
constexpr std::array<copyplan_range, 3> kParts{{{40, 50}, {0, 10}, {20, 30}}};
constexpr copyplan_ranges kWhole{&kAll, 1};
constexpr copyplan_ranges kScattered{kParts.data(), kParts.size()};

struct Line : Planned {
  explicit Line(const copyplan_topology* topology = nullptr) : Planned({1000}, topology) {}

  std::uint32_t cpu = add(kHost, kWhole);
  std::uint32_t gpu = add(kGpu0);
};

TEST_CASE_FIXTURE(Line, "C reads every field of the copies") {
  constexpr copyplan_range kWindow{15, 600};
  const std::uint32_t part = add(kGpu1, {}, &kWindow);
  CHECK_OK(plan(part, {&kParts[2], 1}));
  const copyplan_summary planned = summary();
  REQUIRE(planned.count == 1);
  const auto& [from, to, range, from_offset, to_offset, bytes, dims, round] = planned.copies[0];
  CHECK((from == cpu && to == part && range.axes[0].begin == 20 && range.axes[0].end == 30));
  CHECK((from_offset == 80 && to_offset == 20 && bytes == 40 && dims == 1 && round == 0));
  CHECK((planned.bytes == 40 && planned.rounds == 1 && planned.is_flat && planned.optimal));
  CHECK(planned.cost_ns == doctest::Approx(2500.8));
  CHECK(planned.finish_ns == doctest::Approx(2500.8));
  CHECK(summary().copies == planned.copies);
  CHECK_OK(plan(gpu, kScattered));
  REQUIRE(summary().count == 3);
  CHECK(summary().copies[2].to_offset == 160);
}

TEST_CASE_FIXTURE(Line, "each option reaches the planner") {
  copyplan_options options{};
  const auto copies = [&](copyplan_ranges ranges) {
    CHECK_OK(plan(gpu, ranges, &options));
    return summary().count;
  };
  CHECK(copies(kScattered) == 3);
  SUBCASE("caps") {
    options.max_copies = 2;
    CHECK_STATUS(CAP_EXCEEDED, "", plan(gpu, kScattered, &options));
    CHECK(copyplan_last_error()->least_copies == 3);
    CHECK(summary().count == 3);
    options.overfetch = true;
    CHECK(copies(kScattered) == 2);
  }
  SUBCASE("rounds") {
    options.max_ranges = 1;
    options.rounds = true;
    CHECK((copies(kScattered) == 3 && summary().rounds == 3 && !summary().is_flat));
  }
  SUBCASE("sources") {
    options.sources = &gpu;
    CHECK_STATUS(NO_ROUTE, "among the sources", plan(gpu, kWhole, &options));
    const std::uint32_t holder = 0;
    options.sources = &holder;
    options.source_count = 1;
    CHECK(copies(kWhole) == 1);
    options.sources = nullptr;
    CHECK_STATUS(INVALID_ARGUMENT, "`sources` is null", plan(gpu, kWhole, &options));
  }
  SUBCASE("pieces") {
    options.max_copy_bytes = 1000;
    CHECK(copies(kWhole) == 4);
  }
  SUBCASE("goal and keep") {
    CHECK_OK(copyplan_mark_valid(directory.get(), gpu, kScattered));
    options.goal = COPYPLAN_GOAL_COPIES;
    CHECK(copies(kWhole) == 1);
    options.keep = kScattered;
    CHECK(copies(kWhole) == 3);
  }
  SUBCASE("uninitialized") {
    CHECK_OK(copyplan_discard(directory.get(), cpu, {&kParts[2], 1}));
    CHECK_STATUS(UNINITIALIZED, "[20, 30)", plan(gpu, kWhole));
    CHECK(copyplan_last_error()->range.axes[0].end == 30);
    options.skip_uninitialized = true;
    CHECK(copies(kWhole) == 2);
  }
}

TEST_CASE_FIXTURE(Line, "commits change who holds what, and stale ones are refused") {
  CHECK_OK(plan(gpu, kScattered, nullptr, COPYPLAN_WRITE));
  CHECK_OK(commit());
  CHECK((holds(gpu, kScattered) && !holds(cpu, kScattered)));
  CHECK_STATUS(STALE_SCHEDULE, "plan it again", commit());

  std::array<copyplan_box, 3> boxes{};
  std::size_t count = 0;
  CHECK_OK(copyplan_valid_boxes(directory.get(), gpu, boxes.data(), 2, &count));
  CHECK((count == 3 && boxes[1].axes[0].begin == 20 && boxes[2].axes[0].end == 0));

  CHECK_STATUS(SOLE_HOLDER, "drop", copyplan_drop_replica(directory.get(), gpu));
  CHECK_STATUS(SOLE_HOLDER, "resize",
               copyplan_resize_replica(directory.get(), gpu, &kParts[0], {}));
  const std::uint32_t spare = add({COPYPLAN_NUMBERED_HOST, 1});
  CHECK_OK(plan(gpu, kWhole, nullptr, COPYPLAN_EVICT, spare));
  CHECK_OK(commit());
  CHECK(holds(spare, kScattered));
  std::uint64_t bytes = 0;
  CHECK_OK(copyplan_resize_replica(directory.get(), gpu, &kParts[0], {}));
  CHECK_OK(copyplan_replica_bytes(directory.get(), gpu, &bytes));
  CHECK(bytes == 40);
  CHECK_OK(copyplan_drop_replica(directory.get(), gpu));
  CHECK_STATUS(INVALID_ARGUMENT, "no replica 1", plan(gpu, kWhole));
}

TEST_CASE("a replica has strides in any rank, and a directory can be copied") {
  const Planned tensor({2, 3, 4, 5});
  const std::array<copyplan_range, 4> all{{{0, 2}, {0, 3}, {0, 4}, {0, 5}}};
  const std::array<std::uint64_t, 4> reversed{4, 8, 24, 96};
  const copyplan_ranges whole{all.data(), 1};
  const std::uint32_t cpu = tensor.add(kHost, whole);
  const std::uint32_t gpu = tensor.add(kGpu0, {}, nullptr, {}, reversed.data());
  const auto before =
      own(copyplan_directory_destroy, copyplan_directory_copy, tensor.directory.get());
  CHECK_OK(tensor.plan(gpu, whole));
  copyplan_shape shape{};
  CHECK_OK(copyplan_schedule_shape(tensor.schedule.get(), 0, &shape));
  CHECK((shape.width == 4 && shape.axis_count == 4));
  CHECK((shape.axes[0].count == 2 && shape.axes[0].from == 240 && shape.axes[0].to == 4));
  copyplan_strided rows{};
  CHECK_STATUS(UNSUPPORTED, "copyplan_schedule_shape",
               copyplan_copy_strides(tensor.directory.get(), tensor.summary().copies, &rows));

  CHECK_STATUS(INVALID_ARGUMENT, "this directory",
               copyplan_commit(before.get(), tensor.schedule.get()));
  CHECK_OK(copyplan_set_layout(tensor.directory.get(), cpu, nullptr, reversed.data()));
  CHECK_OK(tensor.plan(gpu, whole));
  CHECK(tensor.summary().copies[0].dims == 1);
  CHECK_OK(tensor.commit());
  bool holds = true;
  CHECK_OK(copyplan_holds(before.get(), gpu, whole, &holds));
  CHECK(!holds);
}

TEST_CASE_FIXTURE(Line, "a plan needs no directory, and any schedule can be verified") {
  const std::array<copyplan_replica, 2> replicas{
      {{"cpu", kHost, nullptr, kWhole, {}, nullptr}, {"gpu", kGpu0, nullptr, {}, {}, nullptr}}};
  const copyplan_holdings holdings{&kAll.end, 1, 4, nullptr, replicas.data(), replicas.size()};
  const copyplan_request read{gpu, kScattered, COPYPLAN_READ, 0};
  CHECK_OK(copyplan_plan_stateless(planner.get(), &holdings, &read, 1, nullptr, schedule.get()));
  REQUIRE(summary().count == 3);
  copyplan_violation violation{};
  CHECK_OK(copyplan_verify_stateless(&holdings, &read, 1, nullptr, schedule.get(), &violation));
  CHECK((violation.rule == nullptr && violation.message == nullptr));

  const std::uint32_t first = 0;
  CHECK_OK(copyplan_schedule_add(schedule.get(), &summary().copies[1], 1, &first, 1));
  CHECK(summary().count == 4);
  CHECK_OK(copyplan_verify(directory.get(), &read, 1, nullptr, schedule.get(), &violation));
  CHECK((std::string(violation.rule) == "race" && violation.copy == 3));
  CHECK(mentions(violation.message, "[20, 30)"));
  copyplan_text_destroy(violation.message);
  CHECK_STATUS(INVALID_ARGUMENT, "`holdings` is null",
               copyplan_plan_stateless(planner.get(), nullptr, &read, 1, nullptr, schedule.get()));
}

TEST_CASE("reads together follow the links, and say what they wait for") {
  const std::array<copyplan_link, 2> links{{{kHost, kGpu0, 100, 10}, {kGpu0, kGpu1, 100, 20}}};
  const auto topology = own(copyplan_topology_destroy, copyplan_topology_create, links.data(), 2U);
  copyplan_link link{};
  CHECK_OK(copyplan_topology_link(topology.get(), kGpu0, kGpu1, &link));
  CHECK(link.gb_per_s == 20);
  CHECK_STATUS(NO_ROUTE, "host to gpu1",
               copyplan_topology_link(topology.get(), kHost, kGpu1, &link));

  const Line line(topology.get());
  const std::array<copyplan_request, 2> reads{
      {{line.add(kGpu1), kScattered, COPYPLAN_READ, 0}, {line.gpu, kScattered, COPYPLAN_READ, 0}}};
  CHECK_OK(copyplan_plan_together(line.planner.get(), line.directory.get(), reads.data(), 2,
                                  nullptr, line.schedule.get()));
  REQUIRE(line.summary().count == 6);
  const std::uint32_t* earlier = nullptr;
  std::size_t count = 0;
  CHECK_OK(copyplan_schedule_after(line.schedule.get(), 5, &earlier, &count));
  REQUIRE(count == 1);
  CHECK(line.summary().copies[earlier[0]].to == line.summary().copies[5].from);
  CHECK_STATUS(INVALID_ARGUMENT, "no copy 6",
               copyplan_schedule_after(line.schedule.get(), 6, &earlier, &count));
}

TEST_CASE_FIXTURE(Line, "C commits with tags, cuts at producers and retires") {
  copyplan_dependencies* follows = nullptr;
  CHECK_OK(copyplan_dependencies_create(&follows));
  const std::array<copyplan_range, 3> ranges{{{0, 10}, {10, 20}, {0, 20}}};
  const std::uint64_t* tags = nullptr;
  std::size_t count = 0;
  const auto commit = [&](const copyplan_request& request, std::uint64_t tag) {
    CHECK_OK(copyplan_plan(planner.get(), directory.get(), &request, nullptr, schedule.get()));
    CHECK_OK(copyplan_cut_at_producers(directory.get(), schedule.get()));
    CHECK_OK(copyplan_commit_tagged(directory.get(), schedule.get(), tag, follows));
  };
  commit({cpu, {&ranges[0], 1}, COPYPLAN_OVERWRITE, 0}, 7);
  commit({cpu, {&ranges[1], 1}, COPYPLAN_OVERWRITE, 0}, 8);
  commit({gpu, {&ranges[2], 1}, COPYPLAN_READ, 0}, 9);
  CHECK(summary().count == 2);
  CHECK_OK(copyplan_copy_follows(follows, 1, &tags, &count));
  CHECK((count == 1 && tags[0] == 8));
  CHECK_OK(copyplan_retire(directory.get(), 7));
  commit({cpu, {&ranges[0], 1}, COPYPLAN_WRITE, 0}, 10);
  CHECK_OK(copyplan_access_follows(follows, cpu, &tags, &count));
  CHECK((count == 1 && tags[0] == 9));
  CHECK_OK(copyplan_retire_through(directory.get(), 10));
  commit({cpu, {&ranges[2], 1}, COPYPLAN_WRITE, 0}, 11);
  CHECK_OK(copyplan_access_follows(follows, cpu, &tags, &count));
  CHECK(count == 0);
  copyplan_dependencies_destroy(follows);
}

TEST_CASE_FIXTURE(Line, "a step is dumped in each format, and a recording as a scenario") {
  const copyplan_request request{gpu, kScattered, COPYPLAN_READ, 0};
  for (const auto& [format, words] : {std::pair{COPYPLAN_TEXT, "total"},
                                      {COPYPLAN_JSON, R"("range": [20, 30])"},
                                      {COPYPLAN_DOT, "digraph"},
                                      {COPYPLAN_TRACE, "traceEvents"},
                                      {COPYPLAN_SVG, "<svg"}}) {
    const auto text =
        own(copyplan_text_destroy, copyplan_dump, directory.get(), &request, 1U, nullptr, format);
    CHECK(mentions(text.get(), words));
  }

  CHECK_OK(copyplan_start_recording(directory.get()));
  CHECK_OK(plan(gpu, kScattered));
  CHECK_OK(commit());
  const auto text = own(copyplan_text_destroy, copyplan_dump_recording, directory.get());
  CHECK(mentions(text.get(), "[40, 50]"));
}

TEST_CASE_FIXTURE(Line, "null and bad arguments are refused by name") {
  const copyplan_request request{gpu, kWhole, COPYPLAN_READ, 0};
  const auto plan_with = [&](auto* with, auto* from, const copyplan_request* what, auto* into) {
    return copyplan_plan(with, from, what, nullptr, into);
  };
  copyplan_planner* const no_planner = nullptr;
  copyplan_directory* no_directory = nullptr;
  copyplan_schedule* const no_schedule = nullptr;
  CHECK_STATUS(INVALID_ARGUMENT, "`planner` is null",
               plan_with(no_planner, directory.get(), &request, schedule.get()));
  CHECK_STATUS(INVALID_ARGUMENT, "`directory` is null",
               plan_with(planner.get(), no_directory, &request, schedule.get()));
  CHECK_STATUS(INVALID_ARGUMENT, "`request` is null",
               plan_with(planner.get(), directory.get(), nullptr, schedule.get()));
  CHECK_STATUS(INVALID_ARGUMENT, "`schedule` is null",
               plan_with(planner.get(), directory.get(), &request, no_schedule));
  CHECK_STATUS(INVALID_ARGUMENT, "`ranges` is null", plan(gpu, {nullptr, 2}));
  CHECK_STATUS(INVALID_ARGUMENT, "`ranges` has a count", plan(gpu, {&kAll, SIZE_MAX}));
  CHECK_STATUS(INVALID_ARGUMENT, "`op` is 5", plan(gpu, kWhole, nullptr, 5));
  copyplan_options options{};
  options.goal = -1;
  CHECK_STATUS(INVALID_ARGUMENT, "`goal` is -1", plan(gpu, kWhole, &options));
  char* text = nullptr;
  CHECK_STATUS(INVALID_ARGUMENT, "`format` is 9",
               copyplan_dump(directory.get(), &request, 1, nullptr, 9, &text));
  CHECK_STATUS(INVALID_ARGUMENT, "not planned", commit());

  copyplan_replica replica{};
  std::uint32_t id = 77;
  CHECK_STATUS(INVALID_ARGUMENT, "`id` is null",
               copyplan_add_replica(directory.get(), &replica, nullptr));
  replica.memory = {3, 0};
  CHECK_STATUS(INVALID_ARGUMENT, "`kind`", copyplan_add_replica(directory.get(), &replica, &id));
  replica.memory = {COPYPLAN_HOST, 2};
  CHECK_STATUS(INVALID_ARGUMENT, "number 2", copyplan_add_replica(directory.get(), &replica, &id));
  CHECK((id == 77 && add(kHost) == 2));

  const std::array<std::uint64_t, 9> extents{1ULL << 32, 1ULL << 32, 1, 1};
  CHECK_STATUS(TOO_LARGE, "2^63",
               copyplan_directory_create(extents.data(), 2, 1, nullptr, &no_directory));
  CHECK_STATUS(INVALID_ARGUMENT, "not 9",
               copyplan_directory_create(extents.data(), 9, 1, nullptr, &no_directory));
  CHECK(no_directory == nullptr);
}

TEST_CASE("statuses have the names of C++, and each thread has its own error") {
  const auto name = [](copyplan_status status) {
    return std::string(copyplan_status_name(status));
  };
  CHECK((name(COPYPLAN_OK) == "ok" && name(COPYPLAN_INTERNAL) == "internal"));
  CHECK((name(COPYPLAN_CONFLICT) == "conflict" && name(99) == "unknown"));

  CHECK_STATUS(INVALID_ARGUMENT, "`planner`", copyplan_planner_create(nullptr));
  std::thread([] {
    CHECK(std::string(copyplan_last_error()->message).empty());
    CHECK_STATUS(INVALID_ARGUMENT, "`schedule`", copyplan_schedule_create(nullptr));
  }).join();
  CHECK(mentions(copyplan_last_error()->message, "`planner`"));
}

TEST_CASE_FIXTURE(Line, "a full heap is a status, at whichever allocation it strikes") {
  const copyplan_request request{gpu, kScattered, COPYPLAN_READ, 0};
  char* text = nullptr;
  std::uint64_t successes = 0;
  for (; text == nullptr; ++successes) {
    const copyplan_status status = [&] {
      const allocations::Failure failure(successes, true);
      return copyplan_dump(directory.get(), &request, 1, nullptr, COPYPLAN_JSON, &text);
    }();
    REQUIRE(status == (text == nullptr ? COPYPLAN_OUT_OF_MEMORY : COPYPLAN_OK));
  }
  CHECK((successes > 1 && std::string(text).ends_with("}\n")));
  copyplan_text_destroy(text);
}

TEST_CASE_FIXTURE(Line, "once warm, planning through C allocates nothing") {
  std::vector<copyplan_range> many(100);
  for (std::uint64_t i = 0; i < many.size(); ++i) many[i] = {10 * i, 10 * i + 5};
  const copyplan_request read{gpu, {many.data(), many.size()}, COPYPLAN_READ, 0};
  bool ok = true;
  const auto plan_both_ways = [&] {
    ok &= plan(gpu, read.ranges) == COPYPLAN_OK &&
          copyplan_plan_together(planner.get(), directory.get(), &read, 1, nullptr,
                                 schedule.get()) == COPYPLAN_OK;
  };
  plan_both_ways();
  plan_both_ways();
  CHECK(allocations::during(plan_both_ways) == 0);
  CHECK((ok && summary().count == 100));
}

}  // namespace
