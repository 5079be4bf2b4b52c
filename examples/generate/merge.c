#include "merge.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

struct symbol {
    struct text text;
    float merit; /* Of joining it to the next. */
};

void merge_pairs(const struct vocabulary *vocabulary, const struct merge_rules *rules, struct text text,
                 struct ids *ids) {
    struct symbol *symbols = allocate(text.size, sizeof *symbols);
    size_t count = 0;
    for (; text.size; text = text_after(text, character_size(text)))
        symbols[count++].text = (struct text){text.bytes, character_size(text)};
    for (size_t i = 0; i + 1 < count; i++)
        symbols[i].merit = rules->merit(vocabulary, symbols[i].text, symbols[i + 1].text);

    while (count > 1) {
        size_t best = 0;
        for (size_t i = 1; i + 1 < count; i++)
            if (symbols[i].merit > symbols[best].merit) best = i;
        if (!(symbols[best].merit > -INFINITY)) break;
        symbols[best].text.size += symbols[best + 1].text.size;
        count--;
        memmove(&symbols[best + 1], &symbols[best + 2], (count - best - 1) * sizeof *symbols);
        for (size_t i = best ? best - 1 : 0; i <= best && i + 1 < count; i++)
            symbols[i].merit = rules->merit(vocabulary, symbols[i].text, symbols[i + 1].text);
    }
    for (size_t i = 0; i < count; i++) rules->emit(vocabulary, symbols[i].text, ids);
    free(symbols);
}
