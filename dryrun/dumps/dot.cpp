#include <map>
#include <set>

#include "dumps/phrases.hpp"
#include "dumps/writer.hpp"

namespace copyplan::detail {
namespace {

// Graphviz acts on backslashes and entities in a label.
std::string escaped(std::string_view text) {
  std::string result;
  for (const char c : text) {
    result += c == '&' ? "&amp;" : c == '"' ? "\\\"" : c == '\\' ? "\\\\" : std::string(1, c);
  }
  return result;
}

// Copies that are drawn as one node.
struct Group {
  std::size_t first = 0;
  std::uint64_t copies = 0;
  std::uint64_t bytes = 0;
  std::uint32_t last_round = 0;
  std::set<ReplicaId> from;
  std::set<ReplicaId> to;
};

// Each copy's group. Copies stand alone while they are few; then those of one round and depth are
// joined by their replicas; then by depth alone, in as few bands as it takes.
std::vector<std::size_t> group_copies(const Schedule& schedule) {
  constexpr std::size_t kMostNodes = 40;
  constexpr std::size_t kMostBands = 5;  // They stand in a row, as rounds do.
  std::vector<std::uint64_t> depths(schedule.size());
  for (std::size_t i = 0; i < schedule.size(); ++i) {
    for (const std::uint32_t earlier : schedule.after(i))
      depths[i] = std::max(depths[i], depths[earlier] + 1);
  }
  std::vector<std::size_t> groups(schedule.size());
  for (unsigned coarseness = 0;; ++coarseness) {
    std::map<std::array<std::uint64_t, 4>, std::size_t> numbers;
    for (std::size_t i = 0; const Copy& copy : schedule) {
      std::array<std::uint64_t, 4> key{i};
      if (coarseness == 1) key = {copy.round, depths[i], copy.from, copy.to};
      if (coarseness > 1) key = {copy.round >> (coarseness - 2), depths[i] >> (coarseness - 2)};
      groups[i++] = numbers.try_emplace(key, numbers.size()).first->second;
      if (numbers.size() > kMostNodes) break;
    }
    const bool is_too_wide = coarseness > 1 ? numbers.size() > kMostBands
                                            : coarseness == 1 && schedule.rounds() > kMostBands;
    if (numbers.size() <= kMostNodes && !is_too_wide) return groups;
  }
}

class DotWriter final : public Writer {
 public:
  DotWriter(Output& out, const Names& names) : Writer(out, names) {
    for (std::string& name : names_) name = escaped(printable(name));
    out_(
        "digraph schedule {{\n  rankdir=LR;\n  graph [fontname=Helvetica, labeljust=l, "
        "color=gray70];\n"
        "  node [fontname=Helvetica, shape=box, style=\"rounded,filled\", "
        "fillcolor=\"#fde8d0\"];\n");
  }

  void step(std::size_t index, const Step& step, const Directory& /*before*/,
            const Schedule& schedule) override {
    if (schedule.empty()) return;
    const std::vector<std::size_t> group_of = group_copies(schedule);
    std::vector<Group> groups;
    std::set<std::pair<std::size_t, std::size_t>> waits;
    for (std::size_t i = 0; const Copy& copy : schedule) {
      if (group_of[i] == groups.size()) groups.emplace_back().first = i;
      Group& group = groups[group_of[i]];
      ++group.copies;
      group.bytes += copy.bytes;
      group.last_round = copy.round;
      group.from.insert(copy.from);
      group.to.insert(copy.to);
      for (const std::uint32_t earlier : schedule.after(i)) {
        if (group_of[earlier] != group_of[i]) waits.emplace(group_of[earlier], group_of[i]);
      }
      ++i;
    }
    out_("  subgraph cluster_{} {{\n    label=\"{}\";\n", index,
         heading(index, step, schedule, names_));
    for (std::size_t g = 0; g < groups.size(); ++g) write_node(index, g, groups[g], schedule);
    for (const auto& [earlier, later] : waits)
      out_("    s{0}n{1} -> s{0}n{2};\n", index, earlier, later);
    out_("  }}\n");
  }

  void finish(const Directory& /*last*/, const std::optional<Refusal>& refusal) override {
    if (refusal)
      out_("  refusal [fillcolor=\"#f8d0d0\", label=\"{}\"];\n", escaped(refusal_text(*refusal)));
    out_("}}\n");
  }

 private:
  void write_node(std::size_t step, std::size_t number, const Group& group,
                  const Schedule& schedule) {
    const auto name = [&](const std::set<ReplicaId>& ids) {
      return ids.size() == 1 ? names_[*ids.begin()] : counted(ids.size(), "", "replicas");
    };
    const Copy& first = schedule[group.first];
    const std::string what = group.copies == 1
                                 ? fmt::format("#{} {}", group.first, range_text(first.range))
                                 : counted(group.copies, "", "copies");
    out_(R"(    s{}n{} [label="{} -> {}\n{}\n{}"];)"
         "\n",
         step, number, name(group.from), name(group.to), what, bytes_text(group.bytes));
    // A round waits for all of the one before, which a barrier shows with fewer edges.
    if (first.round > 0) {
      out_("    s{0}r{1} [label=\"round {1}\", fillcolor=gray90];\n    s{0}r{1} -> s{0}n{2};\n",
           step, first.round, number);
    }
    if (group.last_round + 1 < schedule.rounds())
      out_("    s{0}n{1} -> s{0}r{2};\n", step, number, group.last_round + 1);
  }
};

}  // namespace

std::unique_ptr<Writer> dot_writer(Output& out, const Names& names) {
  return std::make_unique<DotWriter>(out, names);
}

}  // namespace copyplan::detail
