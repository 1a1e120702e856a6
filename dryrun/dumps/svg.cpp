#include <fmt/ranges.h>

#include <set>
#include <utility>

#include "dumps/canvas.hpp"
#include "dumps/phrases.hpp"
#include "dumps/writer.hpp"

namespace copyplan::detail {
namespace {

constexpr double kWidth = 880;
constexpr double kMargin = 16;
constexpr std::size_t kMostSteps = 24;
constexpr std::size_t kMostReplicas = 12;

std::string escaped(std::string_view text) {
  std::string result;
  for (const char c : text)
    result += c == '&' ? "&amp;" : c == '<' ? "&lt;" : c == '>' ? "&gt;" : std::string(1, c);
  return result;
}

// At most so many characters, of which UTF-8 begins each with a byte that is not 10xxxxxx.
std::string shortened(std::string text, std::size_t most) {
  for (std::size_t i = 0; i < text.size(); ++i) {
    if ((text[i] & 0xc0) != 0x80 && most-- == 0) return text.substr(0, i) + "...";
  }
  return text;
}

// A picture shows the last two axes.
Range rows_of(const Box& box) { return box.rank() < 2 ? Range{0, 1} : box[box.rank() - 2]; }
Range columns_of(const Box& box) { return box.rank() < 2 ? box[0] : box[box.rank() - 1]; }

// The plane of the array that goes through the middle of a box.
Box plane_through(const Box& box, Box whole) {
  for (std::size_t axis = 0; axis + 2 < whole.rank(); ++axis) {
    const Index middle = box[axis].begin + box[axis].size() / 2;
    whole[axis] = {middle, middle + 1};
  }
  return whole;
}

std::string plane_text(const Box& plane) {
  std::vector<Index> indices;
  for (std::size_t axis = 0; axis + 2 < plane.rank(); ++axis) indices.push_back(plane[axis].begin);
  return indices.empty() ? "" : fmt::format(" (plane {})", fmt::join(indices, ", "));
}

class SvgWriter final : public Writer {
 public:
  SvgWriter(Output& out, const Names& names) : Writer(out, names) {
    for (std::string& name : names_) name = printable(name);
    for (std::size_t i = 0;
         const Paint paint : {Paint::valid, Paint::stale, Paint::copied, Paint::bridged}) {
      const double x = kMargin + 100 * static_cast<double>(i++);
      const char* const name = kPaintNames.at(static_cast<std::size_t>(paint));
      body_ += fmt::format(R"(<rect class="{}" x="{}" y="14" width="22" height="14"/>)"
                           "\n",
                           name, x);
      write(x + 28, 26, "", name);
    }
  }

  void step(std::size_t index, const Step& step, const Directory& before,
            const Schedule& schedule) override {
    if (schedule.empty()) return;
    if (++steps_ > kMostSteps) return;
    const Box slice = plane_through(schedule.boxes()[0], before.shape().whole());
    const std::string title = heading(index, step, schedule, names_) + plane_text(slice);
    write(kMargin, y_ += 26, "title", shortened(title, 110));
    y_ += 8;
    draw_replicas(before, schedule, slice);
  }

  void finish(const Directory& last, const std::optional<Refusal>& refusal) override {
    if (steps_ == 0) {
      write(kMargin, y_ += 26, "title", "no copies; at the end:");
      y_ += 8;
      const Box& whole = last.shape().whole();
      if (!whole.empty()) draw_replicas(last, {}, plane_through(whole, whole));
    }
    if (steps_ > kMostSteps)
      write(kMargin, y_ += 26, "",
            fmt::format("and {} more steps with copies", steps_ - kMostSteps));
    if (refusal) write(kMargin, y_ += 26, "title", shortened(refusal_text(*refusal), 110));
    out_(
        R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}">)"
        "\n"
        "<style>text{{font:13px "
        "sans-serif;fill:#222}}.title{{font-weight:bold}}.axis{{font-size:11px;fill:#666}}"
        ".end{{text-anchor:end}}rect{{shape-rendering:crispEdges}}.valid{{fill:#9cc3e6}}.stale{{"
        "fill:#e4e4e4}}"
        ".copied{{fill:#e8710a}}.bridged{{fill:#6a3d9a}}.edged{{stroke:#fff}}.frame{{fill:none;"
        "stroke:#999}}</style>\n"
        R"(<rect width="{0}" height="{1}" fill="#fff"/>)"
        "\n{2}</svg>\n",
        kWidth, y_ + kMargin, body_);
  }

 private:
  void write(double x, double y, std::string_view style, std::string_view text) {
    body_ += fmt::format(R"(<text class="{}" x="{:.0f}" y="{:.0f}">{}</text>)"
                         "\n",
                         style, x, y, escaped(text));
  }

  // All of a few replicas; of many, the first that take part.
  static std::set<ReplicaId> chosen(const Directory& directory, const Schedule& schedule) {
    std::set<ReplicaId> ids;
    for (const CopyGroup& group : schedule.groups()) {
      for (const ReplicaId id : {group.to, group.from}) {
        if (ids.size() < kMostReplicas) ids.insert(id);
      }
    }
    const bool shows_all = schedule.empty() || directory.replicas().size() <= kMostReplicas;
    for (const ReplicaId id : directory.replicas()) {
      if (shows_all && ids.size() < kMostReplicas && !directory.window(id).empty()) ids.insert(id);
    }
    return ids;
  }

  void draw_replicas(const Directory& directory, const Schedule& schedule, const Box& slice) {
    constexpr double kLabel = 150;
    constexpr double kSide = 200;
    const std::size_t rank = slice.rank();
    const std::set<ReplicaId> ids = chosen(directory, schedule);
    const double aspect =
        static_cast<double>(rows_of(slice).size()) / static_cast<double>(columns_of(slice).size());
    const double height = rank == 1 ? 20 : std::round(kSide * std::clamp(aspect, 0.3, 1.2));
    for (std::size_t i = 0; const ReplicaId id : ids) {
      const std::string label =
          fmt::format("{} ({})", shortened(names_[id], 11), to_string(directory.memory(id)));
      const double x = kMargin + (rank == 1 ? 0 : (kSide + 16) * static_cast<double>(i % 4));
      write(x, y_ + 15, "", label);
      const Canvas::Frame frame =
          rank == 1 ? Canvas::Frame{x + kLabel, y_, kWidth - kLabel - 2 * kMargin, height}
                    : Canvas::Frame{x, y_ + 21, kSide, height};
      draw_replica(frame, directory, schedule, slice, id);
      ++i;
      if (i % 4 == 0 || i == ids.size() || rank == 1) y_ = frame.y + height + 5;
    }
    y_ += 9;
    std::string note = rank == 1 ? "" : range_text(slice) + "   ";
    if (directory.replicas().size() > kMostReplicas)
      note += fmt::format("({} of {} replicas)", ids.size(), directory.replicas().size());
    if (!note.empty()) write(kMargin, y_, "axis", note);
    if (rank > 1) return;
    write(kMargin + kLabel, y_, "axis", "0");
    write(kWidth - kMargin, y_, "axis end", fmt::to_string(slice[0].end));
  }

  void draw_replica(const Canvas::Frame& frame, const Directory& directory,
                    const Schedule& schedule, const Box& slice, ReplicaId id) {
    Canvas canvas(frame, rows_of(slice).end, columns_of(slice).end);
    const auto add = [&](const Box& box, Paint paint) {
      if (!box.empty()) canvas.add(rows_of(box), columns_of(box), paint);
    };
    const auto for_each_cell = [&](const Box& box, const auto& see) {
      directory.for_each_cell(intersection(box, slice),
                              [&](const Box& cell, std::span<const ReplicaId> holders) {
                                see(cell, std::ranges::binary_search(holders, id));
                              });
    };
    for_each_cell(directory.window(id), [&](const Box& cell, bool holds) {
      add(cell, holds ? Paint::valid : Paint::stale);
    });
    const auto add_copy = [&](const Box& box) {
      bool bridges = false;
      for_each_cell(box, [&](const Box& /*cell*/, bool holds) { bridges |= holds; });
      if (!bridges) return add(intersection(box, slice), Paint::copied);
      for_each_cell(box, [&](const Box& cell, bool holds) {
        add(cell, holds ? Paint::bridged : Paint::copied);
      });
    };
    for (const CopyGroup& group : schedule.groups()) {
      if (group.to == id) std::ranges::for_each(group.boxes, add_copy);
    }
    canvas.draw(body_);
    if (canvas.is_binned() && !std::exchange(explains_bins_, true)) {
      write(kWidth - kMargin, 26, "axis end",
            slice.rank() == 1
                ? "where ranges are dense, height shows their share"
                : "where boxes are dense, a tint shows that part is copied or bridged");
    }
    body_ += fmt::format(R"(<rect class="frame" x="{}" y="{}" width="{}" height="{}"/>)"
                         "\n",
                         frame.x, frame.y, frame.width, frame.height);
  }

  std::string body_;
  double y_ = 28;
  std::size_t steps_ = 0;
  bool explains_bins_ = false;
};

}  // namespace

std::unique_ptr<Writer> svg_writer(Output& out, const Names& names) {
  return std::make_unique<SvgWriter>(out, names);
}

}  // namespace copyplan::detail
