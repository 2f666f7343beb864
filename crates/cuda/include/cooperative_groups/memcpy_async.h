// Copies shared out among a group's threads. Each thread finishes its share before it returns, so
// waiting for a copy is synchronizing the group.
#ifndef _COOPERATIVE_GROUPS_MEMCPY_ASYNC
#define _COOPERATIVE_GROUPS_MEMCPY_ASYNC
#ifdef __CUDA__

#include "../cooperative_groups.h"

namespace cooperative_groups {
namespace details {

template <size_t width, class Group>
__ANYWARP_DEVICE void copy_in_pieces(const Group& group, void* to, const void* from, size_t bytes) {
    for (size_t offset = group.thread_rank() * width; offset < bytes; offset += group.size() * width)
        __builtin_memcpy(__builtin_assume_aligned(static_cast<char*>(to) + offset, width),
                         __builtin_assume_aligned(static_cast<const char*>(from) + offset, width), width);
}

}  // namespace details

template <class Group, class Element, class Bytes>
__ANYWARP_DEVICE void memcpy_async(const Group& group, Element* to, const Element* from, const Bytes& bytes) {
    const size_t misalignment = size_t(to) | size_t(from) | size_t(bytes);
    if (misalignment % 16 == 0) details::copy_in_pieces<16>(group, to, from, bytes);
    else if (misalignment % 4 == 0) details::copy_in_pieces<4>(group, to, from, bytes);
    else details::copy_in_pieces<1>(group, to, from, bytes);
}

// Copies as many elements as both sides hold.
template <class Group, class Element, class ToCount, class FromCount>
__ANYWARP_DEVICE void memcpy_async(const Group& group, Element* to, const ToCount& to_count, const Element* from,
                                   const FromCount& from_count) {
    const size_t count = size_t(to_count) < size_t(from_count) ? size_t(to_count) : size_t(from_count);
    memcpy_async(group, to, from, count * sizeof(Element));
}

template <class Group>
__ANYWARP_DEVICE void wait(const Group& group) { group.sync(); }
template <unsigned pending, class Group>
__ANYWARP_DEVICE void wait_prior(const Group& group) { group.sync(); }

}  // namespace cooperative_groups

#endif
#endif
