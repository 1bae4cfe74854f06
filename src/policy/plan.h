/* The plan: all the documents that bear on one sandbox, in the form that policy_from_plan reads.
 *
 *   {"version": 1,
 *    "private": [CIDR],                                  non-public ranges that rules may reach
 *    "limits": [{"name", "document"}],                   ceilings and scopes, widest first
 *    "sandbox": document,
 *    "profiles": {NAME: document},
 *    "bindings": [{"id", "scope", "credential": entry}]} narrowest first
 */
#pragma once

#include "base/json.h"

#define PLAN_VERSION 1

/* CIDRs between commas or white space, as an array. NULL gives an empty one. */
int plan_private_ranges(const char *text, json_t **ret, Error *error);

/* A plan with no limits or profiles. A NULL document denies everything. */
json_t *plan_new(const json_t *private_ranges, const json_t *document);
/* Add these from the widest scope to the narrowest. `document` must have passed document_check. */
void plan_add_limit(json_t *plan, const char *name, const json_t *document);
void plan_add_profile(json_t *plan, const char *name, const json_t *document);
/* Puts the document's credentials before those already there, as "SCOPE[0]" and so on. */
void plan_add_bindings(json_t *plan, const char *scope, const json_t *document);

/* The plan of one sandbox document alone, for running a gateway without control. */
int plan_for_document(const json_t *document, const char *private_ranges, json_t **ret,
                      Error *error);
