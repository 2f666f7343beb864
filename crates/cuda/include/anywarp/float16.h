// The one implementation of cuda_fp16.h and cuda_bf16.h. Each includes it with these defined:
//
//   __F16, __F16X2            the scalar and pair types
//   __F16_RAW, __F16X2_RAW    their plain bits
//   __F16_OTHER               the other 16-bit scalar type
//   __F16_FORMAT              a format from float16_rounding.h
//   __F16_PTX                 the type's name in PTX
//   __F16_NAME(before, after) an identifier with the type's name in the middle
//   __F16_SPLAT               the function that copies a scalar to both halves of a pair
//   __F16_HAS_ONLY_FMA        whether sm_80 lacks add, sub, mul and atomic add for the type
//   __F16_HAS_CONVERSIONS, __F16_HAS_OPERATORS, __F16X2_HAS_OPERATORS

#include "../vector_functions.h"
#include "float16_rounding.h"

#include "float16_types.h"

#include "float16_arithmetic.h"

#ifdef __CUDA__
#include "float16_device.h"
#endif

#undef __F16_FROM_BITS
#undef __F16_BITS
#undef __F16_WIDEN
#undef __F16_NARROW

#undef __F16
#undef __F16X2
#undef __F16_RAW
#undef __F16X2_RAW
#undef __F16_OTHER
#undef __F16_FORMAT
#undef __F16_PTX
#undef __F16_NAME
#undef __F16_SPLAT
#undef __F16_HAS_ONLY_FMA
#undef __F16_HAS_CONVERSIONS
#undef __F16_HAS_OPERATORS
#undef __F16X2_HAS_OPERATORS
