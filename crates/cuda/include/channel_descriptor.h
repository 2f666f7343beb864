/* cudaCreateChannelDesc<T>(): the texel format of a scalar or vector type. */
#pragma once

#include "cuda_runtime_api.h"

#ifdef __cplusplus
extern "C++" {

/* A type that no texture can hold has no channels. */
template <class T> inline cudaChannelFormatDesc cudaCreateChannelDesc() {
    return cudaCreateChannelDesc(0, 0, 0, 0, cudaChannelFormatKindNone);
}

inline cudaChannelFormatDesc __anywarpChannels(int count, int bits, cudaChannelFormatKind kind) {
    return cudaCreateChannelDesc(bits, count > 1 ? bits : 0, count > 2 ? bits : 0, count > 3 ? bits : 0, kind);
}

#define ANYWARP_FORMAT(type, count, kind)                                                       \
    template <> inline cudaChannelFormatDesc cudaCreateChannelDesc<type>() {                    \
        return __anywarpChannels(count, sizeof(type) * 8 / count, cudaChannelFormatKind##kind); \
    }
#define ANYWARP_FORMATS(scalar, vector, kind) \
    ANYWARP_FORMAT(scalar, 1, kind)           \
    ANYWARP_FORMAT(vector##1, 1, kind)        \
    ANYWARP_FORMAT(vector##2, 2, kind)        \
    ANYWARP_FORMAT(vector##4, 4, kind)

#ifdef __CHAR_UNSIGNED__
ANYWARP_FORMAT(char, 1, Unsigned)
#else
ANYWARP_FORMAT(char, 1, Signed)
#endif
ANYWARP_FORMATS(signed char, char, Signed)
ANYWARP_FORMATS(unsigned char, uchar, Unsigned)
ANYWARP_FORMATS(short, short, Signed)
ANYWARP_FORMATS(unsigned short, ushort, Unsigned)
ANYWARP_FORMATS(int, int, Signed)
ANYWARP_FORMATS(unsigned int, uint, Unsigned)
ANYWARP_FORMATS(float, float, Float)

#undef ANYWARP_FORMATS
#undef ANYWARP_FORMAT

inline cudaChannelFormatDesc cudaCreateChannelDescHalf() { return __anywarpChannels(1, 16, cudaChannelFormatKindFloat); }
inline cudaChannelFormatDesc cudaCreateChannelDescHalf1() { return cudaCreateChannelDescHalf(); }
inline cudaChannelFormatDesc cudaCreateChannelDescHalf2() { return __anywarpChannels(2, 16, cudaChannelFormatKindFloat); }
inline cudaChannelFormatDesc cudaCreateChannelDescHalf4() { return __anywarpChannels(4, 16, cudaChannelFormatKindFloat); }
}
#endif
