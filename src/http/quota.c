#include "http/quota.h"

#include <stdlib.h>
#include <string.h>
#include <uthash.h>

typedef struct Account {
    char *owner;
    size_t held[QUOTA_KINDS];
    UT_hash_handle hh;
} Account;

typedef struct Claim {
    const void *exchange;
    Account *account;
    QuotaKind kind;
    UT_hash_handle hh;
} Claim;

static const struct {
    size_t divisor;
    const char *name;
} kinds[] = {[QUOTA_API] = {2, "API requests"}, [QUOTA_PORTS] = {4, "requests to ports"}};

static Account *accounts;
static Claim *claims;
static size_t total = SIZE_MAX;

void quota_set_total(size_t requests_max) {
    total = requests_max;
}

int quota_claim(const Exchange *exchange, const char *owner, QuotaKind kind, Error *error) {
    quota_release(exchange);
    Account *account;
    HASH_FIND_STR(accounts, owner, account);
    if (!account) {
        account = NEW(Account);
        account->owner = xstrdup(owner);
        HASH_ADD_KEYPTR(hh, accounts, account->owner, strlen(owner), account);
    }
    size_t held = account->held[kind];
    if (held > 0 && held >= total / kinds[kind].divisor)
        return error_set(error, EUSERS, "the tenant has %zu %s open, which is its limit", held,
                         kinds[kind].name);
    account->held[kind]++;
    Claim *claim = NEW(Claim);
    *claim = (Claim){.exchange = exchange, .account = account, .kind = kind};
    HASH_ADD_PTR(claims, exchange, claim);
    return 0;
}

void quota_release(const Exchange *exchange) {
    Claim *claim;
    HASH_FIND_PTR(claims, &exchange, claim);
    if (!claim)
        return;
    Account *account = claim->account;
    account->held[claim->kind]--;
    HASH_DEL(claims, claim);
    free(claim);
    if (account->held[QUOTA_API] + account->held[QUOTA_PORTS] > 0)
        return;
    HASH_DEL(accounts, account);
    free(account->owner);
    free(account);
}
