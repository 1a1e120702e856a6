#include "input/document.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "copyplan/dryrun/readable.hpp"

namespace copyplan::detail {
namespace {

using Json = nlohmann::json;
using Kind = Document::Kind;

std::string lower_case(std::string text) {
  for (char& c : text) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return text;
}

// Receives the parser's events.
class Builder {
 public:
  explicit Builder(Document& document) : document_(document) {}

  bool null() { return add(Kind::null, 0); }
  bool boolean(bool value) { return add(Kind::boolean, value); }
  bool number_unsigned(std::uint64_t value) { return add(Kind::whole, value); }
  bool number_integer(std::int64_t value) {
    return value == 0 ? number_unsigned(0) : add_real(static_cast<double>(value));
  }
  bool number_float(double value, const std::string& spelling) {
    long double exact = value;  // Unlike a double, it holds every 64-bit whole number.
    std::from_chars(spelling.data(), spelling.data() + spelling.size(), exact);
    const bool is_whole = exact >= 0 && exact < 0x1p64L && exact == std::floor(exact);
    return is_whole ? number_unsigned(static_cast<std::uint64_t>(exact)) : add_real(value);
  }
  bool string(const std::string& text) { return add(Kind::string, intern(text)); }
  static bool binary(Json::binary_t& /*never in text*/) { return false; }
  bool key(const std::string& text) {
    document_.values.push_back({{intern(lower_case(text))}, 1, Kind::string});
    return true;
  }
  bool start_object(std::size_t /*size*/) { return open(Kind::object); }
  bool start_array(std::size_t /*size*/) { return open(Kind::array); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool parse_error(std::size_t /*at*/, const std::string& /*token*/, const Json::exception& error) {
    const std::string_view what = error.what();
    const std::string cause = printable(what.substr(what.find("] ") + 2, 300));
    throw Error(ErrorCode::invalid_argument,
                fmt::format("{}: not valid JSON in UTF-8: {}", document_.source, cause));
  }

 private:
  std::uint64_t intern(const std::string& text) {
    const auto found = known_.find(text);
    if (found != known_.end()) return found->second;
    const std::size_t index = document_.strings.size();
    return known_[document_.strings.emplace_back(text)] = index;
  }
  bool add(Kind kind, std::uint64_t whole) {
    if (!open_.empty()) ++document_.values[open_.back()].whole;
    document_.values.push_back({{whole}, 1, kind});
    return true;
  }
  bool add_real(double real) {
    add(Kind::real, 0);
    document_.values.back().real = real;
    return true;
  }
  bool open(Kind kind) {
    if (open_.size() == Document::kMaxDepth) {
      throw Error(ErrorCode::too_large,
                  fmt::format("{}: lists and objects are nested deeper than {}", document_.source,
                              Document::kMaxDepth));
    }
    add(kind, 0);
    open_.push_back(document_.values.size() - 1);
    return true;
  }
  bool close() {
    document_.values[open_.back()].span =
        static_cast<std::uint32_t>(document_.values.size() - open_.back());
    open_.pop_back();
    return true;
  }

  Document& document_;
  std::vector<std::size_t> open_;
  std::unordered_map<std::string_view, std::size_t> known_;
};

}  // namespace

std::string json_string(std::string_view text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t kLongest = 60;
  return fmt::format("{:?}{}", text.substr(0, kLongest), text.size() > kLongest ? "..." : "");
}

Document::Document(std::string_view text, std::string_view source_name) : source(source_name) {
  // The parser takes a zero byte for the end, and would ignore what follows.
  if (const std::size_t at = text.find('\0'); at != std::string_view::npos) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("{}: byte {} is zero; save the file as UTF-8 text", source, at));
  }
  Builder builder(*this);
  Json::sax_parse(text, &builder, Json::input_format_t::json, true, true);
}

// Only an error needs a place, so it is found by walking down from the top.
std::string Field::place() const {
  std::string path;
  for (Field at(*document_); at.index_ != index_;) {
    const bool in_list = at.is_list();
    Field item = at.first();
    for (std::size_t i = 0;; ++i) {
      at = in_list ? item : item.next();
      if (index_ < at.next().index_) {
        path +=
            in_list ? fmt::format("[{}]", i) : (path.empty() ? "" : ".") + printable(item.string());
        break;
      }
      item = at.next();
    }
  }
  return path.empty() ? "top level" : path;
}

void Field::reject(std::string_view cause, ErrorCode code) const {
  throw Error(code, fmt::format("{}: {}: {}", document_->source, place(), cause));
}

void Field::expect(Kind kind, std::string_view what) const {
  if (value().kind == kind) return;
  const auto found = [&]() -> std::string {
    switch (value().kind) {
      case Kind::null: return "null";
      case Kind::boolean: return value().whole != 0 ? "true" : "false";
      case Kind::whole: return fmt::to_string(value().whole);
      case Kind::real: return fmt::to_string(value().real);
      case Kind::string: return "the text " + excerpt(string());
      case Kind::array: return "a list";
      default: return "an object";
    }
  };
  reject(fmt::format("expected {}, found {}", what, found()));
}

bool Field::boolean() const {
  expect(Kind::boolean, "true or false");
  return value().whole != 0;
}

std::uint64_t Field::whole() const {
  if (value().kind == Kind::real) {
    const double real = value().real;
    reject(fmt::format("{} is {}", real,
                       real < 0         ? "negative"
                       : real >= 0x1p64 ? "too large"
                                        : "not a whole number"));
  }
  expect(Kind::whole, "a whole number");
  return value().whole;
}

double Field::real() const {
  if (value().kind == Kind::whole) return static_cast<double>(value().whole);
  expect(Kind::real, "a number");
  return value().real;
}

const std::string& Field::string() const {
  expect(Kind::string, "text in quotes");
  return document_->strings[value().whole];
}

std::size_t Field::one_of(std::span<const std::string_view> words) const {
  const auto found = std::ranges::find(words, lower_case(string()));
  if (found == words.end()) {
    reject(fmt::format("{} is not one of {}", excerpt(string()), fmt::join(words, ", ")));
  }
  return static_cast<std::size_t>(found - words.begin());
}

std::size_t Field::list_size() const {
  expect(Kind::array, "a list");
  return value().whole;
}

void Field::allow_keys(std::initializer_list<std::string_view> keys) const {
  expect(Kind::object, "an object");
  std::uint32_t seen = 0;
  for (Field key = first(); key.index_ != next().index_; key = key.next().next()) {
    const auto* const known = std::ranges::find(keys, key.string());
    if (known == keys.end()) {
      reject(fmt::format("unknown key {}; the keys here are {}", excerpt(key.string()),
                         fmt::join(keys, ", ")));
    }
    const std::uint32_t bit = 1U << (known - keys.begin());
    if ((seen & bit) != 0) reject(fmt::format("the key \"{}\" is repeated", *known));
    seen |= bit;
  }
}

std::optional<Field> Field::find(std::string_view name) const {
  expect(Kind::object, "an object");
  std::optional<Field> found;
  for (Field key = first(); key.index_ != next().index_; key = key.next().next()) {
    if (key.string() != name) continue;
    if (found) reject(fmt::format("the key \"{}\" is repeated", name));
    found = key.next();
  }
  return found;
}

std::optional<Field> Field::optional(std::string_view key) const {
  const std::optional<Field> found = find(key);
  return found && !found->is_null() ? found : std::nullopt;
}

Field Field::required(std::string_view key) const {
  const std::optional<Field> found = find(key);
  if (!found) reject(fmt::format("the key \"{}\" is missing", key));
  return *found;
}

}  // namespace copyplan::detail
