/* The place of NVTX before its version 3. */
#pragma once

#include "nvtx3/nvToolsExt.h"
