/* An entry of a document's "credentials": which secret goes where, and in what form. */
#pragma once

#include "policy/rule.h"

#define SECRET_NAME_MAX 128
#define CREDENTIAL_TEMPLATE_MAX 2048

typedef enum CredentialType {
    CREDENTIAL_BEARER,
    CREDENTIAL_HEADER,
    CREDENTIAL_BASIC,
    CREDENTIAL_QUERY,
    CREDENTIAL_OAUTH2,
    CREDENTIAL_AWS_SIGV4,
} CredentialType;

typedef struct Oauth2Spec {
    const char *token_url;
    const char *client_id;
    const char *scope;
    const char *audience;
    const char *resource;
    const char *subject_secret; /* set for token exchange */
    const char *subject_token_type;
    bool secret_in_body; /* else by Basic authentication */
} Oauth2Spec;

/* Strings are borrowed from the entry. */
typedef struct Credential {
    Rule rule;
    CredentialType type;
    BindingKind kind;
    char field[128];      /* as in Binding */
    const char *secret;   /* NULL with a template, or in a token exchange without a client secret */
    const char *template; /* text with ${SECRET} in it */
    const char *username;
    const char *region, *service;
    Oauth2Spec oauth2;
    bool allow_plain_http;
    bool mask;
    json_t *secrets;   /* the names of all that it needs */
    json_t *variables; /* those that get a placeholder in the guest */
} Credential;

/* Fills in a zeroed credential, which needs credential_done even on failure. */
int credential_parse(const json_t *entry, Credential *credential, Error *error);
void credential_done(Credential *credential);
#define AUTO_CREDENTIAL CLEANUP(credential_done) Credential

bool secret_name_is_valid(const char *name);
/* `values` maps each of the credential's secrets to its value. */
char *credential_expand_template(const Credential *credential, const json_t *values);
