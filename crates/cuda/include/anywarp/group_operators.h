// The operators that reduce and the scans take.
#pragma once

#include "../cooperative_groups.h"

namespace cooperative_groups {

#define __ANYWARP_OPERATOR(name, result)                                              \
    template <class Value>                                                            \
    struct name {                                                                     \
        __ANYWARP_METHOD Value operator()(Value a, Value b) const { return result; }  \
    };
__ANYWARP_OPERATOR(plus, a + b)
// Unlike their namesakes in std, these two give the value that wins.
__ANYWARP_OPERATOR(less, b < a ? b : a)
__ANYWARP_OPERATOR(greater, a < b ? b : a)
__ANYWARP_OPERATOR(bit_and, a & b)
__ANYWARP_OPERATOR(bit_or, a | b)
__ANYWARP_OPERATOR(bit_xor, a ^ b)
#undef __ANYWARP_OPERATOR

namespace details {

template <class Value, class Combine>
using combined = typename std::decay<decltype(std::declval<Combine&>()(std::declval<Value&>(), std::declval<Value&>()))>::type;

__ANYWARP_DEVICE thread_block_tile<32> this_warp() { return tiled_partition<32>(this_thread_block()); }

}  // namespace details
}  // namespace cooperative_groups
