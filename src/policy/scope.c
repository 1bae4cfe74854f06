#include "policy/scope.h"

#include "base/id.h"
#include "base/text.h"
#include "policy/fields.h"

#include <stdio.h>
#include <string.h>

#define SCOPE_NAME_MAX 80

static bool is_level(const char *text, const char *prefix) {
    return is_word(text_after(text, prefix), "_.@+-", SCOPE_NAME_MAX);
}

static bool is_scope(const char *text) {
    const char *slash = strchr(text, '/');
    if (slash) {
        AUTO_FREE char *project = xstrndup(text, slash - text);
        return is_level(project, "project:") && is_level(slash + 1, "user:");
    }
    return text_equal(text, SCOPE_ORGANIZATION) || is_level(text, "project:") ||
           is_level(text, "user:") || id_is_valid(text, "sandbox:sbx_");
}

int scope_parse(const char *text, Scope *ret, Error *error) {
    if (!text || !text[0] || text_equal(text, "organisation"))
        text = SCOPE_ORGANIZATION;
    if (!is_scope(text))
        return error_field(error, EINVAL, "scope",
                           "scope must be organization, project:NAME, user:NAME, "
                           "project:NAME/user:NAME or sandbox:ID, where a name is up to %d "
                           "letters, digits and any of _.@+-",
                           SCOPE_NAME_MAX);
    TEXT_COPY(ret->text, text);
    return 0;
}

int scope_parse_group(const char *text, Scope *ret, Error *error) {
    if (text && text_after(text, "sandbox:"))
        return error_field(error, EINVAL, "scope",
                           "scope must be the organization, a project or a user here");
    return scope_parse(text, ret, error);
}

Scope scope_of_sandbox(const char *sandbox_id) {
    Scope scope;
    snprintf(scope.text, sizeof scope.text, "sandbox:%s", sandbox_id);
    return scope;
}

const char *scope_sandbox_id(const Scope *scope) {
    return text_after(scope->text, "sandbox:");
}

ScopeChain scope_chain(const Scope *group, const char *sandbox_id) {
    ScopeChain chain = {.scopes = {{SCOPE_ORGANIZATION}}, .count = 1};
    const char *slash = strchr(group->text, '/');
    if (slash)
        memcpy(chain.scopes[chain.count++].text, group->text, slash - group->text);
    if (!text_equal(group->text, SCOPE_ORGANIZATION))
        chain.scopes[chain.count++] = *group;
    if (sandbox_id)
        chain.scopes[chain.count++] = scope_of_sandbox(sandbox_id);
    return chain;
}
