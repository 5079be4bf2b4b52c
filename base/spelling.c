/* The edit distance between names, and the nearest name of a list. */
#include "base/spelling.h"

#include "base/numbers.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* With more edits than one in three letters, a suggestion is more often another word than the one meant. */
enum { LETTERS_PER_EDIT = 3 };

/* Not tolower(), which heeds the locale. */
static int lower_case(char letter) {
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

static bool same_letter(char a, char b) {
    return lower_case(a) == lower_case(b);
}

int edit_distance(const char *a, int a_length, const char *b, int b_length) {
    int rows[3][LONGEST_COMPARED_NAME + 1] = {0};
    for (int j = 0; j <= b_length; j++) rows[0][j] = j;
    for (int i = 1; i <= a_length; i++) {
        int *row = rows[i % 3];
        const int *above = rows[(i + 2) % 3];
        const int *two_above = rows[(i + 1) % 3];
        row[0] = i;
        for (int j = 1; j <= b_length; j++) {
            int64_t shifted = min_i64(above[j], row[j - 1]) + 1;
            int64_t replaced = above[j - 1] + !same_letter(a[i - 1], b[j - 1]);
            row[j] = (int)min_i64(shifted, replaced);
            bool swapped =
                i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) && same_letter(a[i - 2], b[j - 1]);
            if (swapped) row[j] = (int)min_i64(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_length % 3][b_length];
}

const char *nearest_name(const char *name, const char *const *candidates, size_t count) {
    int length = (int)strnlen(name, LONGEST_COMPARED_NAME + 1);
    if (length > LONGEST_COMPARED_NAME) return NULL;
    const char *nearest = NULL;
    int allowed = (length + 1) / LETTERS_PER_EDIT;
    for (size_t i = 0; i < count && allowed >= 0; i++) {
        int other = (int)strnlen(candidates[i], LONGEST_COMPARED_NAME + 1);
        if (other > LONGEST_COMPARED_NAME || abs(other - length) > allowed) continue;
        int distance = edit_distance(name, length, candidates[i], other);
        if (distance > allowed) continue;
        nearest = candidates[i];
        allowed = distance - 1;
    }
    return nearest;
}
