#include "sched/budget.h"

#include <assert.h>

void budget_init(struct budget *budget, uint64_t limit, uint64_t min_grant)
{
    assert(min_grant <= limit);
    *budget = (struct budget){.limit = limit, .min_grant = min_grant};
    list_init(&budget->starved);
}

void account_init(struct account *account)
{
    *account = (struct account){0};
    list_init(&account->claims);
}

uint64_t budget_share(const struct budget *budget, const struct account *account)
{
    size_t accounts = budget->active_accounts + (account->active ? 0 : 1);
    return max_u64(budget->limit / (accounts + 1), budget->min_grant);
}

static uint64_t least_grant(const struct budget *budget, const struct account *account,
                            uint64_t wanted)
{
    return min_u64(wanted, max_u64(budget->min_grant, budget_share(budget, account) / 4));
}

static uint64_t room_in_share(const struct budget *budget, const struct account *account)
{
    uint64_t share = budget_share(budget, account);
    return share - min_u64(account->held, share);
}

static struct claim *first_claim(const struct account *account)
{
    return CONTAINER_OF(account->claims.next, struct claim, link);
}

bool account_is_urgent(const struct account *account)
{
    return !list_is_empty(&account->claims) && first_claim(account)->is_urgent;
}

/* Brings `active` and the account's place among the starved up to date. */
static void classify(struct budget *budget, struct account *account)
{
    bool claiming = !list_is_empty(&account->claims);
    bool active = claiming || account->held > 0;
    budget->active_accounts = budget->active_accounts + active - account->active;
    account->active = active;

    if (!claiming ||
        room_in_share(budget, account) < least_grant(budget, account, first_claim(account)->wanted))
        list_remove(&account->starved_link);
    else if (!list_is_linked(&account->starved_link))
        list_append(&budget->starved, &account->starved_link);
}

bool budget_adopt(struct budget *budget, uint64_t bytes)
{
    if (bytes > budget->limit - budget->used)
        return false;
    budget->used += bytes;
    budget->peak = max_u64(budget->peak, budget->used);
    return true;
}

static uint64_t grant(struct budget *budget, struct account *account, uint64_t wanted)
{
    uint64_t room = min_u64(room_in_share(budget, account), budget->limit - budget->used);
    if (room < least_grant(budget, account, wanted))
        return 0;
    uint64_t bytes = min_u64(wanted, room);
    budget_adopt(budget, bytes);
    account->held += bytes;
    return bytes;
}

static void serve_starved(struct budget *budget)
{
    while (budget_is_short(budget)) {
        struct account *account = CONTAINER_OF(budget->starved.next, struct account, starved_link);
        classify(budget, account); /* its share may have shrunk since it queued */
        if (!list_is_linked(&account->starved_link))
            continue;
        struct claim *claim = first_claim(account);
        claim->granted = grant(budget, account, claim->wanted);
        if (claim->granted == 0)
            return;
        list_remove(&claim->link);
        list_remove(&account->starved_link);
        classify(budget, account);
        claim->on_granted(claim);
    }
}

uint64_t budget_take(struct budget *budget, struct account *account, uint64_t wanted)
{
    if (budget_is_short(budget) || !list_is_empty(&account->claims))
        return 0;
    uint64_t bytes = grant(budget, account, wanted);
    classify(budget, account);
    return bytes;
}

void budget_claim(struct budget *budget, struct account *account, struct claim *claim)
{
    assert(claim->wanted > 0 && claim->granted == 0);
    list_append(claim->is_urgent ? account->claims.next : &account->claims, &claim->link);
    classify(budget, account);
    serve_starved(budget);
}

void budget_withdraw(struct budget *budget, struct account *account, struct claim *claim)
{
    uint64_t unspent = claim->granted;
    claim->granted = 0;
    list_remove(&claim->link);
    budget_release(budget, account, unspent, unspent);
}

void budget_release(struct budget *budget, struct account *account, uint64_t held, uint64_t used)
{
    assert(used <= budget->used);
    budget->used -= used;
    if (account != NULL) {
        assert(held <= account->held);
        account->held -= held;
        classify(budget, account);
    }
    serve_starved(budget);
}
