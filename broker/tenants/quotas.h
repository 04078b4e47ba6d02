/* How much a tenant has at this broker, and may have. The operator has no quotas. */
#pragma once

#include "broker/tenants/accounts.h"

/* Whether the account may have `wanted` in all. */
bool quota_check(const struct account *account, enum quota quota, uint64_t wanted, struct error *error);
/* Whether the tenant may have `count` more sessions or sandboxes. */
bool quota_check_more(const struct broker *broker, const struct tenant *tenant, enum quota quota, size_t count,
                      struct error *error);
/* For a session that is about to be made. A reserved one counts only by its bytes. */
bool quota_take_room(const struct broker *broker, const struct tenant *tenant, bool is_reserved, struct error *error);
/* Weighs every tenant's sessions, at most once a second, so that no request has to. */
void quotas_measure(struct broker *broker);
/* Adds the terms and what is used of them to an open object. */
void quotas_emit(const struct broker *broker, const struct account *account, struct buffer *out);
