// The API's cases for textures, for the families that its own program is not built for.
#include "../api/harness.h"

#include "../api/cases/textures.h"
