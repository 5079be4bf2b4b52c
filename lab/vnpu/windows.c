#include "lab/vnpu/windows.h"

#include "lab/vnpu/file.h"

enum { MOST_BANKS = 32 };

#define STILL_THERE INT64_MAX

/* For each bank, the last submit that filled it and the last one before that from another queue. */
static struct bank_tenant {
    struct window_user user;
    int64_t left_ns;
} tenants[MOST_BANKS][2];

static bool share_a_queue(const struct window_user *a, const struct window_user *b) {
    return a->open ? a->open == b->open : (a->cores & b->cores) != 0;
}

static bool may_meet(const struct bank_tenant *tenant, const struct window_user *user) {
    return tenant->left_ns > user->sent_ns && !share_a_queue(&tenant->user, user);
}

bool windows_take(const struct window_user *user, uint32_t banks) {
    bool is_alone = true;
    for (int bank = 0; bank < MOST_BANKS; bank++) {
        if (!(banks >> bank & 1)) continue;
        struct bank_tenant *last = &tenants[bank][0];
        struct bank_tenant *earlier = &tenants[bank][1];
        if (may_meet(last, user) || may_meet(earlier, user)) is_alone = false;
        if (!share_a_queue(&last->user, user)) *earlier = *last;
        *last = (struct bank_tenant){*user, STILL_THERE};
    }
    return is_alone;
}

void windows_leave(const void *open, uint64_t number) {
    int64_t now_ns = kernel_now_ns();
    for (int bank = 0; bank < MOST_BANKS; bank++)
        for (struct bank_tenant *tenant = tenants[bank]; tenant < tenants[bank] + 2; tenant++)
            if (tenant->left_ns == STILL_THERE && tenant->user.open == open && tenant->user.number <= number)
                tenant->left_ns = now_ns;
}
