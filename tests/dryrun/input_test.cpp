#include <sstream>

#include "copyplan/dryrun/dump.hpp"
#include "copyplan/dryrun/judge.hpp"
#include "copyplan/dryrun/scenario_file.hpp"
#include "copyplan/testing/generate.hpp"
#include "support/checks.hpp"

namespace copyplan {
namespace {

constexpr std::string_view kClean =
    R"({"version": 1, "array": {"shape": [1000000], "element_bytes": 4},
"replicas": [{"name": "host", "memory": "host", "valid": [[0, 1000000]]},
{"name": "a", "memory": "gpu0", "window": [0, 5000], "valid": [[10, 20]]}],
"links": [{"from": "host", "to": "gpu0", "latency_ns": 9, "gb_per_s": 50}],
"options": {"max_copies": 1, "goal": "bytes"},
"steps": [{"op": "read", "replica": "a", "ranges": [[0, 1000]]}]})";

std::string with(std::string_view old, std::string_view replacement,
                 std::string_view text = kClean) {
  REQUIRE(mentions(std::string(text), old));
  return std::string(text).replace(text.find(old), old.size(), replacement);
}

std::string output_of(const Scenario& scenario) {
  std::ostringstream out;
  dump(scenario, Format::json, out);
  return out.str();
}

TEST_CASE("a file as people write it gives the clean file's result") {
  const std::string clean = output_of(parse_scenario(kClean));
  for (const std::string& text :
       {"\xef\xbb\xbf" + std::string(kClean), with("\n", "\r\n"), with("\n", " // why\n /* and */"),
        with("[1000000]", "[1e6]"), with("[0, 1000]]", "[-0, 1000.0]]"),
        with("\"read\"", "\"Read\""), with("\"gpu0\"", "\"GPU0\""), with("\"bytes\"", "\"BYTES\""),
        with("\"steps\"", "\"Steps\""), with("\"version\": 1,", ""),
        with("]}]}", R"(]}], "note": null})"),
        with(R"("op": "read", "replica": "a")", R"("replica": "a", "op": "read")"),
        with("[[0, 1000]]", "[[500, 1000], [7, 7], [0, 600]]")}) {
    CHECK(output_of(parse_scenario(text)) == clean);
  }
  CHECK(parse_scenario(with("[1000000]", "[9007199254740993.0]")).shape.bytes() ==
        4 * 9007199254740993);
}

TEST_CASE("groups are read and written by runs of memories") {
  const auto grouped = [](std::string_view memories) {
    return with("\"options\"", R"("groups": [{"memories": [)" + std::string(memories) +
                                   R"(], "latency_ns": 7, "gb_per_s": 3}], "options")");
  };
  const Scenario scenario = parse_scenario(grouped(R"("host", "host0", "GPU0-2", "gpu3", "gpu9")"));
  CHECK(scenario.topology.link(gpu(3), host(0)) == Link{gpu(3), host(0), 7, 3});
  CHECK(scenario.topology.link(host(), gpu(0)) == Link{host(), gpu(0), 9, 50});
  CHECK(!scenario.topology.link(gpu(4), gpu(0)));
  std::ostringstream out;
  write_scenario(scenario, out);
  CHECK(mentions(out.str(), R"(["host", "host0", "gpu0-3", "gpu9"])"));
  CHECK(parse_scenario(out.str()).topology.groups() == scenario.topology.groups());
  for (const char* run : {R"("gpu3-2")", R"("host-2")", R"("gpu1-")", R"("gpu1-gpu2")"}) {
    CHECK_REFUSED(invalid_argument, "is not a run", parse_scenario(grouped(run)));
  }
  CHECK_REFUSED(too_large, "members", parse_scenario(grouped(R"("gpu0-4000000000")")));
}

TEST_CASE("each fault gets its place and its cause") {
  const std::vector<std::array<std::string_view, 3>> faults{
      {"\"goal\"", "\"gaol\"", "f: options: unknown key \"gaol\""},
      {"\"goal\"", "\"MAX_COPIES\": 2, \"goal\"", "options: the key \"max_copies\" is repeated"},
      {"[[10, 20]]", "[[1, 2], [20, 10]]", "replicas[1].valid[1]: [20, 10] is reversed"},
      {"[[10, 20]]", "[[-1, 2]]", "replicas[1].valid[0][0]: -1 is negative"},
      {"[[10, 20]]", "[[1, 2.5]]", "valid[0][1]: 2.5 is not a whole number"},
      {"[[10, 20]]", "[[1, 1e30]]", "is too large"},
      {"[[10, 20]]", "[10, 20]", "valid[0]: expected a range as [begin, end]"},
      {"[[10, 20]]", "[[1, \"2\"]]", "found the text \"2\""},
      {"[[0, 1000]]", "[[0, 5001]]",
       "steps[0].ranges[0]: [0, 5001) lies outside the replica's window"},
      {"[0, 5000]", "[0, 1000001]",
       "replicas[1].window: window [0, 1000001) lies outside the array"},
      {"\"replica\": \"a\"", "\"replica\": \"\\u001b\"",
       "steps[0].replica: no replica is named \"\\x1b\""},
      {"\"name\": \"a\"", "\"name\": \"host\"",
       "replicas[1].name: the replica \"host\" is repeated"},
      {"\"gpu0\"", "\"cuda:0\"", "replicas[1].memory: \"cuda:0\" is not a memory"},
      {"50}", R"(50}, {"from": "HOST", "to": "gpu0", "latency_ns": 1, "gb_per_s": 1})",
       "links[1]: the link from host to gpu0 is given twice"},
      {"\"gb_per_s\": 50", "\"gb_per_s\": 0",
       "links[0]: the link from host to gpu0 has a bandwidth of 0"},
      {"\"op\": \"read\"", "\"op\": \"evict\", \"to\": \"a\"",
       "steps[0]: a replica cannot be evicted to itself"},
      {"\"op\": \"read\"", "\"op\": \"read\", \"to\": \"a\"", "only an evict"},
      {"\"op\": \"read\"", "\"op\": \"fetch\"", "steps[0].op: \"fetch\" is not one of read, write"},
      {"\"op\": \"read\", ", "", "steps[0]: the key \"op\" is missing"},
      {"\"max_copies\": 1", "\"max_copies\": 0", "options.max_copies: must be at least 1"},
      {"\"max_copies\": 1", "\"max_copy_bytes\": 3", "at least 4, the size of one element"},
      {"\"window\"", "\"pitch\": [8], \"window\"",
       "replicas[1].pitch: an array of one dimension has no pitch"},
      {"\"window\"", "\"strides\": [4, 4], \"window\"", "replicas[1].strides: expected a list"},
      {"\"window\"", "\"strides\": [3], \"window\"", "strides: the stride of axis 0 is 3 bytes"},
      {"[1000000]", "[1, 1, 1, 1, 1, 1, 1, 1, 1]", "from 1 to 8 extents, not 9"},
      {"[1000000]", "[4294967296, 4294967296]",
       "f: array: the array would take 2^63 bytes or more"},
      {"\"version\": 1", "\"new\": 0, \"version\": 2",
       "version: this copyplan reads version 1, not version 2"},
      {"\"options\"", ",\"options\"", "line 5, column 1"},
      {"]}]}", std::string_view("]}]}\0x", 6), "is zero"},
      {"[[10, 20]]", "[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[", "nested deeper than 32"},
  };
  for (const auto& [old, replacement, message] : faults) {
    std::string found = "no error";
    try {
      parse_scenario(with(old, replacement), "f");
    } catch (const Error& error) {
      found = error.what();
    }
    CHECK_MESSAGE(mentions(found, message), found);
  }
  CHECK_REFUSED(invalid_argument, "pitch: a row pitch of 15 bytes is too small",
                parse_scenario(R"({"array": {"shape": [2, 4], "element_bytes": 4}, "steps": [],
                                   "replicas": [{"name": "a", "memory": "host", "pitch": [15]}]})"));
}

TEST_CASE("a step's options override the file's key by key, and overrides override both") {
  const std::string text =
      with("]]}]}", R"(]], "options": {"max_copies": null, "max_ranges": 7}}]})");
  const Options options = parse_scenario(text, "f", {{"goal", "Time"}}).steps[0].options;
  CHECK((options.max_copies == kNoCap && options.max_ranges == 7 && options.goal == Goal::time));
  CHECK(parse_scenario(text, "f", {{"max_ranges", "1e1"}}).steps[0].options.max_ranges == 10);
  CHECK_REFUSED(invalid_argument, "max_copies: must be at least 1",
                parse_scenario(text, "f", {{"max_copies", "0"}}));
}

TEST_CASE("a written scenario reads back the same, and our own output is judged safe") {
  for (std::uint64_t seed = 0; seed < 600; ++seed) {
    Scenario scenario =
        testing::generate(seed, {.kind = static_cast<testing::Kind>(seed % testing::kKinds)});
    scenario.steps.insert(scenario.steps.begin() + 1, place_step(1, scenario.replicas[0]));
    std::ostringstream file;
    write_scenario(scenario, file);
    const std::string output = output_of(scenario);
    CHECK(output_of(parse_scenario(file.str())) == output);
    CHECK(judge(scenario, output).fault.value_or("") == "");
  }
}

TEST_CASE("a recording keeps the strides of any layout") {
  const Shape shape({2, 3, 4, 5}, 4);
  Directory directory(shape);
  directory.start_recording();
  directory.add_replica({.valid = shape.whole(), .pitch = {.row = 24}});
  directory.add_replica({.memory = gpu(0)});
  directory.overwrite(0, shape.whole());
  directory.set_layout(1, Layout::with_strides(shape, {}, {4, 8, 24, 100}));
  std::ostringstream file;
  write_scenario(directory.recording(), file);
  const Outcome outcome = play(parse_scenario(file.str()), [](auto&&...) {});
  CHECK(outcome.directory.layout(0) == directory.layout(0));
  CHECK(outcome.directory.layout(1) == directory.layout(1));
  CHECK_REFUSED(invalid_argument, "use \"strides\"",
                parse_scenario(with("\"strides\"", "\"pitch\"", file.str())));
}

TEST_CASE("the judge needs only a copy's ends and range, and names what is wrong") {
  const Scenario scenario = parse_scenario(kClean);
  const std::string good =
      R"({"steps": [{"copies": [{"from": "host", "to": "a", "range": [0, 1000]}]}]})";
  const auto fault = [&](const std::string& output) {
    return judge(scenario, output).fault.value_or("");
  };
  CHECK(fault(good) == "");
  CHECK(judge(scenario, good).steps[0].theirs.cost_ns == 89);
  CHECK(mentions(fault(with("1000", "999", good)), "step 0 breaks the rule \"complete\""));
  CHECK(mentions(fault(with("\"range\"", "\"bytes\": 1, \"range\"", good)), "\"layout\""));
  CHECK(mentions(fault(R"({"steps": []})"), "neither a schedule nor an error"));
  CHECK(mentions(fault(R"({"steps": [], "error": {}})"), "though a schedule exists"));
  CHECK(mentions(
      fault(with("]}]}]}", R"(]}]}], "replicas": [{"name": "a", "valid": [[0, 9]]}]})", good)),
      "holds more than it says"));
  CHECK_REFUSED(invalid_argument, "output: steps[0].copies[0].to",
                fault(with("\"a\"", "\"z\"", good)));
}

}  // namespace
}  // namespace copyplan
