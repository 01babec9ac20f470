// One program, since HIP's headers take longer to compile than the kernels.
#include "arithmetic.h"
#include "control.h"
#include "cooperation.h"
#include "memory.h"
