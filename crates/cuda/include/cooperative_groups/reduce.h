// reduce over tiles and coalesced groups. Every member gets the result.
#ifndef _COOPERATIVE_GROUPS_REDUCE_H
#define _COOPERATIVE_GROUPS_REDUCE_H
#ifdef __CUDA__

#include "scan.h"

namespace cooperative_groups {
namespace details {

template <unsigned threads, class Value, class Combine>
__ANYWARP_DEVICE Value total(const warp_tile<threads>& tile, Value value, Combine& combine) {
#pragma unroll
    for (unsigned distance = threads / 2; distance; distance /= 2) value = combine(value, tile.shfl_xor(value, distance));
    return value;
}

// A whole warp reduces integers in one instruction.
#define __ANYWARP_REDUX(Value, name, operation)                                      \
    __ANYWARP_DEVICE Value total(const warp_tile<32>&, Value value, name<Value>&) {  \
        return __reduce_##operation##_sync(0xffffffff, value);                       \
    }
#define __ANYWARP_REDUX_BOTH(name, operation) __ANYWARP_REDUX(int, name, operation) __ANYWARP_REDUX(unsigned, name, operation)
__ANYWARP_REDUX_BOTH(plus, add)
__ANYWARP_REDUX_BOTH(less, min)
__ANYWARP_REDUX_BOTH(greater, max)
__ANYWARP_REDUX_BOTH(bit_and, and)
__ANYWARP_REDUX_BOTH(bit_or, or)
__ANYWARP_REDUX_BOTH(bit_xor, xor)
#undef __ANYWARP_REDUX
#undef __ANYWARP_REDUX_BOTH

template <class Value, class Combine>
__ANYWARP_DEVICE Value total(const coalesced_group& group, Value value, Combine& combine) {
    return group.shfl(inclusive_scan(group, value, combine), group.size() - 1);
}

template <unsigned threads, class Value, class Combine>
__ANYWARP_DEVICE Value total(const multi_warp_tile<threads>& tile, Value value, Combine& combine) {
    return tile.gather(total(this_warp(), value, combine), lane() == 0, 0, threads / 32 - 1, combine);
}

}  // namespace details

template <class Group, class Value, class Combine>
__ANYWARP_DEVICE details::combined<Value, Combine> reduce(const Group& group, Value value, Combine&& combine) {
    return details::total(group, details::combined<Value, Combine>(value), combine);
}

template <class Group, class Result, class Value, class Combine>
__ANYWARP_DEVICE void reduce_store_async(const Group& group, Result* destination, Value value, Combine&& combine) {
    const auto result = reduce(group, value, combine);
    if (group.thread_rank() == 0) *destination = result;
}

}  // namespace cooperative_groups

#endif
#endif
