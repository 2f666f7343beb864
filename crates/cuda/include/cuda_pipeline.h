/* Programs include this name for the __pipeline_ functions. */
#include "cuda_pipeline_primitives.h"
