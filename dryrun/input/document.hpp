#pragma once

#include <cstdint>
#include <deque>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "copyplan/planner/error.hpp"

namespace copyplan::detail {

/// Parsed JSON as one flat list of values, 16 bytes each, so that a file of a million ranges takes
/// little more memory than its text. Keys are in lower case.
class Document {
 public:
  static constexpr std::size_t kMaxDepth = 32;

  enum class Kind : std::uint8_t { null, boolean, whole, real, string, array, object };
  struct Value {
    union {
      std::uint64_t whole;  // Also a boolean, a string's place in `strings`, and a list's length.
      double real;
    };
    std::uint32_t span;  // This value and all inside it.
    Kind kind;
  };

  /// Accepts a byte-order mark and comments. Messages begin with `source`.
  Document(std::string_view text, std::string_view source);

  std::string source;
  std::vector<Value> values;  // An object's members are its keys and their values, in turn.
  std::deque<std::string> strings;
};

/// A value of a document. Whatever it cannot be read as is an error that gives its place.
class Field {
 public:
  explicit Field(const Document& document) : Field(document, 0) {}

  [[noreturn]] void reject(std::string_view cause,
                           ErrorCode code = ErrorCode::invalid_argument) const;
  /// Runs `read`, and gives this field's place to any error that it throws.
  template <class Read>
  auto blame(Read read) const {
    try {
      return read();
    } catch (const Error& error) {
      reject(error.what(), error.code);
    }
  }

  [[nodiscard]] bool is_null() const { return value().kind == Document::Kind::null; }
  [[nodiscard]] bool boolean() const;
  [[nodiscard]] std::uint64_t whole() const;
  [[nodiscard]] double real() const;
  [[nodiscard]] const std::string& string() const;
  /// The place of this string, in any letter case, among `words`.
  [[nodiscard]] std::size_t one_of(std::span<const std::string_view> words) const;

  [[nodiscard]] bool is_list() const { return value().kind == Document::Kind::array; }
  [[nodiscard]] std::size_t list_size() const;
  /// The first item of a list that is not empty, and the item after an item.
  [[nodiscard]] Field first() const { return {*document_, index_ + 1}; }
  [[nodiscard]] Field next() const { return {*document_, index_ + value().span}; }
  template <class See>
  void for_each(See see) const {
    Field item = first();
    for (std::size_t left = list_size(); left > 0; --left) {
      see(item);
      if (left > 1) item = item.next();
    }
  }

  /// Requires an object with none but these keys, and none of them twice.
  void allow_keys(std::initializer_list<std::string_view> keys) const;
  /// A member, which may be null. A repeated key is an error.
  [[nodiscard]] std::optional<Field> find(std::string_view key) const;
  /// A member that is not null.
  [[nodiscard]] std::optional<Field> optional(std::string_view key) const;
  [[nodiscard]] Field required(std::string_view key) const;

 private:
  Field(const Document& document, std::size_t index) : document_(&document), index_(index) {}

  [[nodiscard]] const Document::Value& value() const { return document_->values[index_]; }
  void expect(Document::Kind kind, std::string_view what) const;
  [[nodiscard]] std::string place() const;

  const Document* document_;
  std::size_t index_;
};

/// A user's text for a message: in quotes, with what a terminal would act on escaped, and short.
std::string excerpt(std::string_view text);
/// A string in JSON's quotes and escapes.
std::string json_string(std::string_view text);

}  // namespace copyplan::detail
