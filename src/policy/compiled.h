/* The inside of a Policy, shared by the code that builds one and the code that asks it. */
#pragma once

#include "policy/credential.h"
#include "policy/layer.h"

typedef struct BoundCredential {
    Binding binding;
    Credential credential;
} BoundCredential;

struct Policy {
    size_t references;
    json_t *plan; /* owns the strings */
    AddressRange *private_ranges;
    Layer *layers; /* the sandbox's is last */
    BoundCredential *bindings;
    size_t private_count, layer_count, binding_count;
};
