#include <fmt/ostream.h>

#include <cerrno>
#include <fstream>
#include <set>

#include "input/fields.hpp"
#include "keywords.hpp"

namespace copyplan {
namespace {

using detail::Field;

class ScenarioReader {
 public:
  Scenario read(const Field& top, const Field& overrides) {
    detail::check_version(top);  // First: a later version may have keys that this one lacks.
    top.allow_keys(
        {"$schema", "version", "note", "array", "replicas", "links", "groups", "options", "steps"});
    if (const auto note = top.optional("note")) scenario_.note = note->string();
    read_shape(top.required("array"));
    if (const auto links = top.optional("links")) read_links(*links);
    if (const auto groups = top.optional("groups")) read_groups(*groups);
    top.required("replicas").for_each([&](const Field& replica) { read_replica(replica); });

    Options defaults;
    if (const auto options = top.optional("options")) read_options(*options, defaults);
    Options unused;
    read_options(overrides, unused);
    const Field steps = top.required("steps");
    scenario_.steps.reserve(steps.list_size());
    steps.for_each([&](const Field& field) {
      Step& step = scenario_.steps.emplace_back(read_step(field, defaults));
      read_options(overrides, step.options);
    });
    return std::move(scenario_);
  }

 private:
  template <class Enum>
  static Enum read_keyword(const Field& field) {
    return static_cast<Enum>(field.one_of(detail::keywords(Enum{})));
  }

  static Memory read_memory(const Field& field) {
    const std::optional<Memory> memory = parse_memory(field.string());
    if (!memory) {
      field.reject(detail::excerpt(field.string()) + " is not a memory: use host, hostN or gpuN");
    }
    return *memory;
  }

  void read_shape(const Field& array) {
    array.allow_keys({"shape", "element_bytes"});
    std::vector<Index> extents;
    array.required("shape").for_each(
        [&](const Field& extent) { extents.push_back(extent.whole()); });
    const Index element_bytes = array.required("element_bytes").whole();
    scenario_.shape = array.blame([&] { return Shape(extents, element_bytes); });
  }

  void read_links(const Field& list) {
    std::vector<Link> links;
    std::set<std::pair<Memory, Memory>> seen;
    list.for_each([&](const Field& field) {
      field.allow_keys({"from", "to", "latency_ns", "gb_per_s"});
      const Link link{read_memory(field.required("from")), read_memory(field.required("to")),
                      field.required("latency_ns").real(), field.required("gb_per_s").real()};
      // A topology of this link alone, or of it twice, finds the fault with the link's own place.
      const std::size_t times = seen.emplace(link.from, link.to).second ? 1 : 2;
      field.blame([&] { Topology(std::vector(times, link)); });
      links.push_back(link);
    });
    scenario_.topology = list.blame([&] { return Topology(links); });
  }

  // Adds a memory, or a run of them such as "gpu0-7". `room` is how many more may be added.
  static void read_members(const Field& field, std::vector<Memory>& members, std::size_t& room) {
    const std::string_view text = field.string();
    const std::size_t dash = text.find('-');
    const bool is_run = dash != std::string_view::npos;
    const std::optional<Memory> first =
        is_run ? parse_memory(text.substr(0, dash)) : read_memory(field);
    const std::optional<Memory> last =
        is_run ? parse_memory(fmt::format("gpu{}", text.substr(dash + 1))) : first;
    if (!first || !last || last->number < first->number) {
      field.reject(detail::excerpt(text) + " is not a run of memories, such as gpu0-7");
    }
    const std::size_t count = std::size_t{last->number - first->number} + 1;
    if (count > room) {
      field.reject(fmt::format("the groups have more than {} members", Topology::kMaxGroupMembers),
                   ErrorCode::too_large);
    }
    room -= count;
    for (std::uint32_t i = 0; i < count; ++i) members.push_back({first->is_gpu, first->number + i});
  }

  void read_groups(const Field& list) {
    std::vector<MemoryGroup> groups;
    std::size_t room = Topology::kMaxGroupMembers;
    list.for_each([&](const Field& field) {
      field.allow_keys({"memories", "latency_ns", "gb_per_s"});
      MemoryGroup& group = groups.emplace_back();
      field.required("memories").for_each([&](const Field& members) {
        read_members(members, group.memories, room);
      });
      group.latency_ns = field.required("latency_ns").real();
      group.gb_per_s = field.required("gb_per_s").real();
    });
    scenario_.topology = list.blame(
        [&] { return Topology::of_groups(std::move(groups), scenario_.topology.links()); });
  }

  Ranges read_ranges(const Field& list, const Box& bounds, std::string_view bounds_name) {
    const std::size_t rank = scenario_.shape.rank();
    axes_.clear();
    list.for_each([&](const Field& field) {
      const Box box = detail::read_box(field, rank);
      if (!covers(bounds, box)) {
        field.reject(fmt::format("{} lies outside {}, {}", fmt::streamed(box), bounds_name,
                                 fmt::streamed(bounds)));
      }
      axes_.insert(axes_.end(), &box[0], &box[0] + rank);
    });
    if (rank == 1) return axes_;
    const BoxSpan boxes(axes_.data(), list.list_size(), rank);
    return std::ranges::subrange(boxes.begin(), boxes.end());  // Copies them: a span is borrowed.
  }

  Pitch read_pitch(const Field& field) const {
    const std::size_t count = scenario_.shape.rank() - 1;
    if (count == 0) field.reject("an array of one dimension has no pitch");
    if (count > 2) field.reject(R"(a pitch is for two or three dimensions: use "strides")");
    if (!field.is_list() || field.list_size() != count) {
      field.reject(count == 1 ? "expected [row bytes]" : "expected [plane bytes, row bytes]");
    }
    field.for_each([](const Field& pitch) {
      if (pitch.whole() == 0) pitch.reject("a pitch of 0 bytes is too small");
    });
    if (count == 1) return {.row = field.first().whole()};
    return {.row = field.first().next().whole(), .plane = field.first().whole()};
  }

  Strides read_strides(const Field& field) const {
    const std::size_t rank = scenario_.shape.rank();
    if (!field.is_list() || field.list_size() != rank) {
      field.reject(fmt::format("expected a list with the bytes for each axis, {} in all", rank));
    }
    std::vector<Index> bytes;
    field.for_each([&](const Field& stride) { bytes.push_back(stride.whole()); });
    return {bytes};
  }

  void read_replica(const Field& field) {
    field.allow_keys({"name", "memory", "window", "valid", "pitch", "strides"});
    const auto id = static_cast<ReplicaId>(scenario_.replicas.size());
    if (id == kMaxReplicas) {
      field.reject(fmt::format("an array has at most {} replicas", kMaxReplicas),
                   ErrorCode::too_large);
    }
    const Field name = field.required("name");
    if (name.string().empty()) name.reject("a name cannot be empty");
    if (!names_.emplace(name.string(), id).second) {
      name.reject("the replica " + detail::excerpt(name.string()) + " is repeated");
    }
    Replica& replica = scenario_.replicas.emplace_back(read_placement(field));
    replica.name = name.string();
    windows_.push_back(replica.window);
  }

  Replica read_placement(const Field& field) {
    const Shape& shape = scenario_.shape;
    Replica replica{"", read_memory(field.required("memory")), shape.whole()};
    if (const auto window = field.optional("window")) {
      replica.window = detail::read_box(*window, shape.rank());
      window->blame([&] { Layout(shape, replica.window); });
    }
    if (const auto pitch = field.optional("pitch")) {
      replica.pitch = read_pitch(*pitch);
      pitch->blame([&] { layout_of(shape, replica); });
    }
    if (const auto strides = field.optional("strides")) {
      replica.strides = read_strides(*strides);
      strides->blame([&] { layout_of(shape, replica); });
    }
    if (const auto valid = field.optional("valid")) {
      replica.valid = read_ranges(*valid, replica.window, "the replica's window");
    }
    return replica;
  }

  void read_options(const Field& field, Options& options) {
    field.allow_keys({"goal", "max_copies", "max_ranges", "max_copy_bytes", "overflow", "overfetch",
                      "keep", "uninitialized", "sources"});
    const auto take = [&](std::string_view key, auto member, auto parse) {
      const std::optional<Field> given = field.find(key);
      if (given) options.*member = given->is_null() ? Options{}.*member : parse(*given);
    };
    const auto at_least = [](Index least, std::string_view why) {
      return [=](const Field& cap) {
        if (cap.whole() < least) cap.reject(fmt::format("must be at least {}{}", least, why));
        return cap.whole();
      };
    };
    take("goal", &Options::goal, read_keyword<Goal>);
    take("overflow", &Options::overflow, read_keyword<Overflow>);
    take("uninitialized", &Options::uninitialized, read_keyword<Uninitialized>);
    take("overfetch", &Options::overfetch, [](const Field& flag) { return flag.boolean(); });
    take("max_copies", &Options::max_copies, at_least(1, ""));
    take("max_ranges", &Options::max_ranges, at_least(1, ""));
    take("max_copy_bytes", &Options::max_copy_bytes,
         at_least(scenario_.shape.element_bytes(), ", the size of one element"));
    take("keep", &Options::keep, [&](const Field& list) {
      return read_ranges(list, scenario_.shape.whole(), "the array");
    });
    take("sources", &Options::sources, [&](const Field& list) {
      std::vector<ReplicaId> ids;
      list.for_each(
          [&](const Field& name) { ids.push_back(detail::read_replica_name(name, names_)); });
      return std::optional(ids);
    });
  }

  Request read_request(const Field& field) {
    Request request{.replica = detail::read_replica_name(field.required("replica"), names_),
                    .op = read_keyword<Operation>(field.required("op"))};
    const Box& window = windows_[request.replica];
    const std::optional<Field> ranges = field.optional("ranges");
    request.ranges = ranges ? read_ranges(*ranges, window, "the replica's window") : window;
    const std::optional<Field> to = field.optional("to");
    if (request.op != Operation::evict) {
      if (to) to->reject("only an evict has a \"to\"");
      return request;
    }
    if (!to && !names_.contains("host")) {
      field.reject(R"(no replica is named "host": say in "to" which replica to evict to)");
    }
    request.to = to ? detail::read_replica_name(*to, names_) : names_.at("host");
    if (request.to == request.replica) field.reject("a replica cannot be evicted to itself");
    return request;
  }

  static bool is_place(const Field& step) {
    constexpr auto kOps = std::to_array<std::string_view>(
        {"read", "write", "overwrite", "evict", "discard", "place"});
    const std::optional<Field> op = step.find("op");
    return op && kOps.at(op->one_of(kOps)) == "place";
  }

  static void read_tags(const Field& field, Step& step) {
    if (const auto tag = field.optional("tag")) step.tag = tag->whole();
    if (const auto tags = field.optional("retire")) {
      tags->for_each([&](const Field& tag) { step.retire.push_back(tag.whole()); });
    }
    if (const auto cuts = field.optional("cut_at_producers"))
      step.cut_at_producers = cuts->boolean();
  }

  Step read_step(const Field& field, const Options& defaults) {
    Step step{{}, false, defaults};
    if (const auto reads = field.find("together")) {
      field.allow_keys({"together", "options", "tag", "retire", "cut_at_producers"});
      step.together = true;
      reads->for_each([&](const Field& read) {
        const Field op = read.required("op");
        if (read_keyword<Operation>(op) != Operation::read) op.reject("only reads can go together");
        read.allow_keys({"op", "replica", "ranges"});
        step.requests.push_back(read_request(read));
      });
    } else if (is_place(field)) {
      field.allow_keys({"op", "replica", "memory", "window", "valid", "pitch", "strides"});
      const ReplicaId id = detail::read_replica_name(field.required("replica"), names_);
      step = place_step(id, read_placement(field));
      windows_[id] = step.placed->window;
    } else {
      field.allow_keys({"op", "replica", "ranges", "to", "options", "together", "tag", "retire",
                        "cut_at_producers"});
      step.requests.push_back(read_request(field));
    }
    if (const auto options = field.optional("options")) read_options(*options, step.options);
    read_tags(field, step);
    return step;
  }

  Scenario scenario_;
  detail::ReplicaNames names_;
  std::vector<Box> windows_;  // As the steps so far have left them.
  std::vector<Range> axes_;   // The boxes of one list, packed.
};

// Overrides are read as a file's options are. A value that begins as a word is taken as text.
std::string as_json(const Overrides& overrides) {
  std::string json;
  for (const auto& [key, value] : overrides) {
    const bool is_literal = value == "null" || value == "true" || value == "false" ||
                            value.find_first_of("-0123456789[") == 0;
    json += fmt::format("{}{}: {}", json.empty() ? "" : ", ", detail::json_string(key),
                        is_literal ? value : detail::json_string(value));
  }
  return "{" + json + "}";
}

[[noreturn]] void refuse_size(std::string_view source) {
  throw Error(ErrorCode::too_large, fmt::format("{}: the file is larger than 1 GiB", source));
}

[[noreturn]] void refuse_unreadable(std::string_view source) {
  throw Error(ErrorCode::invalid_argument, fmt::format("{}: cannot read it: {}", source,
                                                       std::generic_category().message(errno)));
}

}  // namespace

Scenario parse_scenario(std::string_view text, std::string_view source,
                        const Overrides& overrides) {
  if (text.size() > kMaxFileBytes) refuse_size(source);
  const detail::Document document(text, source);
  const detail::Document flags(as_json(overrides), "the overriding options");
  return ScenarioReader().read(Field(document), Field(flags));
}

Scenario read_scenario(const std::filesystem::path& file, const Overrides& overrides) {
  return parse_scenario(read_text(file), file.string(), overrides);
}

std::string read_text(std::istream& in, std::string_view source) {
  std::string text;
  std::array<char, 1 << 16> chunk{};
  while (in.read(chunk.data(), chunk.size()).gcount() > 0) {
    const auto count = static_cast<std::size_t>(in.gcount());
    if (text.size() + count > kMaxFileBytes) refuse_size(source);
    text.append(chunk.data(), count);
  }
  if (in.bad()) refuse_unreadable(source);
  return text;
}

std::string read_text(const std::filesystem::path& file) {
  std::error_code no_size;  // A pipe has none.
  const std::uintmax_t size = std::filesystem::file_size(file, no_size);
  if (!no_size && size > kMaxFileBytes) refuse_size(file.string());
  std::ifstream in(file, std::ios::binary);
  if (!in) refuse_unreadable(file.string());
  return read_text(in, file.string());
}

}  // namespace copyplan
