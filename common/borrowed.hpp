#pragma once

#include <memory>
#include <utility>

namespace copyplan::detail {

/// Working memory for one call. Each thread keeps what it has borrowed, so that a warm call
/// allocates nothing. A nested call gets another object, and so does a call from a destructor that
/// runs after the thread's own have gone.
template <class Scratch>
class Borrowed {
 public:
  Borrowed() {
    if (Shelf* const shelf = shelf_of_thread(); shelf != nullptr && shelf->first) {
      node_ = std::move(shelf->first);
      shelf->first = std::move(node_->next);
    } else {
      node_ = std::make_unique<Node>();
    }
  }
  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;
  ~Borrowed() {
    if (Shelf* const shelf = shelf_of_thread()) {
      node_->next = std::move(shelf->first);
      shelf->first = std::move(node_);
    }
  }

  Scratch& operator*() const { return node_->scratch; }
  Scratch* operator->() const { return &node_->scratch; }

 private:
  struct Node {
    Scratch scratch;
    std::unique_ptr<Node> next;
  };
  struct Shelf {
    ~Shelf() { is_gone = true; }

    std::unique_ptr<Node> first;
  };

  static Shelf* shelf_of_thread() {
    if (is_gone) return nullptr;
    thread_local Shelf shelf;
    return &shelf;
  }

  // It has no destructor, so it can be read until the thread's very end.
  static inline thread_local bool is_gone = false;
  std::unique_ptr<Node> node_;
};

}  // namespace copyplan::detail
