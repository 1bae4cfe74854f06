#include "cli/commands.h"
#include "cli/output.h"

static int create(Invocation *invocation, Error *error) {
    static const Column fields[] = {{"Id", "id"}, {"Name", "name"}, {"API key", "api_key"}, {0}};
    json_auto_t *body = json_pack("{s:s}", "name", invocation->operands[0]);
    if (!body)
        return usage_error(error, "the name must be valid UTF-8");
    json_auto_t *tenant = NULL;
    TRY(client_call(invocation->client, "POST", "/v1/tenants", body, &tenant, error));
    if (invocation->json)
        print_json(tenant);
    else
        print_fields(tenant, fields);
    return 0;
}

static const Command create_command = {
    .name = "create",
    .summary = "Create a tenant and its API key",
    .description = "Needs the operator's key. The new key is shown only this once.",
    .operands = "NAME",
    .operands_min = 1,
    .operands_max = 1,
    .examples = "airlock tenant create research",
    .flags = COMMAND_CLIENT | COMMAND_JSON,
    .run = create,
};

const Command tenant_command = {
    .name = "tenant",
    .summary = "Manage tenants, which cannot see each other's objects",
    .examples = "airlock tenant create research",
    .subcommands = (const Command *const[]){&create_command, NULL},
};
