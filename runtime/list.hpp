#pragma once

#include <boost/intrusive/list.hpp>
#include <boost/intrusive/set.hpp>
#include <cstdint>

// Containers whose items carry their own links. Listing an item cannot fail, and an item leaves by
// `unlink` or by being destroyed.

namespace copyplan::detail::inline runtime {

using AutoUnlink = boost::intrusive::link_mode<boost::intrusive::auto_unlink>;
using ListHook = boost::intrusive::list_member_hook<AutoUnlink>;
using SetHook = boost::intrusive::set_member_hook<AutoUnlink>;

template <class Item, ListHook Item::* Hook>
using List = boost::intrusive::list<Item, boost::intrusive::member_hook<Item, ListHook, Hook>,
                                    boost::intrusive::constant_time_size<false>>;

template <class Item, std::uint64_t Item::* Key>
struct KeyOf {
  using type = std::uint64_t;
  type operator()(const Item& item) const { return item.*Key; }
};

template <class Item, SetHook Item::* Hook, std::uint64_t Item::* Key>
using SortedList =
    boost::intrusive::multiset<Item, boost::intrusive::member_hook<Item, SetHook, Hook>,
                               boost::intrusive::key_of_value<KeyOf<Item, Key>>,
                               boost::intrusive::constant_time_size<false>>;

}  // namespace copyplan::detail::inline runtime
