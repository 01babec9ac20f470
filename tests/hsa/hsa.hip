// Programs for the simulated AMD GPU. `hsa CASE` runs one, and the tests read what the simulator recorded of it.
#include "../api/harness.h"

#include <hip/hip_cooperative_groups.h>
#include <hip/hip_ext.h>
#include <hsa/hsa_ext_amd.h>
#include <sys/wait.h>

#include <fstream>
#include <iterator>

#include "careless.h"
#include "programs.h"
#include "rules.h"
#include "survivor.h"
