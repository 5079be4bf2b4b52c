/* Takes the best of three logits with libork-text. It is both C and C++. */
#include <ork/text.h>

#include <stdio.h>

int main(void) {
    const float logits[3] = {1, 3, 2};
    ork_sampler *sampler = NULL;
    int32_t id = 0;
    if (ork_sampler_create(NULL, &sampler) || ork_sample(sampler, logits, 3, NULL, 0, &id)) {
        fprintf(stderr, "%s\n", ork_error_message());
        return 1;
    }
    ork_sampler_free(sampler);
    return id == 1 ? 0 : 1;
}
