// The API's cases for textures, for the families that its own program is not built for.
#include "../api/harness.h"

#include "../api/cases/textures.h"

int main() {
    for (const auto& [name, run] : cases()) run();
}
