/* Everything a CUDA source sees without asking. In C and C++ sources, the host's part of it. */
#ifndef __CUDA_RUNTIME_H__
#define __CUDA_RUNTIME_H__

#include "host_defines.h"

#ifdef __CUDA__
/* Device overloads come before the standard headers: see anywarp/libc.h. */
#include "anywarp/libc.h"

/* nvcc includes these, and programs rely on it. */
#include <assert.h>
#include <ctype.h>
#include <limits.h>
#include <math.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <cmath>
#include <cstdlib>
#include <new>
#include <utility>
#endif

#include "vector_functions.h"
#include "vector_types.h"

#if __has_include("cuda_runtime_api.h")
#include "cuda_runtime_api.h"
#include "driver_types.h"
#endif
#if defined(__cplusplus) && __has_include("anywarp/runtime_templates.h")
#include "anywarp/runtime_templates.h"
#endif

#ifdef __CUDA__
#include "device_launch_parameters.h"
#if __has_include("anywarp/managed.h")
#include "anywarp/managed.h"
#endif
#if __has_include("anywarp/texture_fetch.h")
#include "anywarp/texture_fetch.h"
#endif
#endif

#endif
