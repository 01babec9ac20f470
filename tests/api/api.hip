// HIP's rules, as an ordinary HIP program. `api CASE` runs one case on whatever devices there are; `api` lists them.
// A name that starts like `b23` checks that numbered rule of AMD's runtime, and one like `hip_3882` a reported fault.
#include "harness.h"

#include "cases/abi.h"
#include "cases/arrays.h"
#include "cases/bad_input.h"
#include "cases/capture.h"
#include "cases/copies.h"
#include "cases/devices.h"
#include "cases/graphs.h"
#include "cases/ipc.h"
#include "cases/launches.h"
#include "cases/life_cycle.h"
#include "cases/mapped.h"
#include "cases/memory.h"
#include "cases/modules.h"
#include "cases/replay.h"
#include "cases/services.h"
#include "cases/streams.h"
#ifndef __HIP_NO_IMAGE_SUPPORT
#include "cases/textures.h"
#endif
