#include "base/named_file.h"

#include <string.h>

bool named_file_parse(struct pool *pool, const char *argument, struct named_file *parsed) {
    const char *equals = strchr(argument, '=');
    if (!equals || equals == argument || !equals[1]) return false;
    *parsed = (struct named_file){pool_printf(pool, "%.*s", (int)(equals - argument), argument), equals + 1};
    return true;
}
