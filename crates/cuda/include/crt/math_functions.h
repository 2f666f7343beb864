/* Programs include this name; what it stands for is part of cuda_runtime.h. */
#include "../cuda_runtime.h"
