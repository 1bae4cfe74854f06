/* The map between the names that a guest has looked up and the made-up addresses, from
 * 198.18.0.0/15, that it was given. It is kept in a file, so that those addresses still mean the
 * same to the next gateway. */
#pragma once

#include "base/error.h"

#include <netinet/in.h>

#define NAME_LENGTH_MAX 253
#define NAMES_CAPACITY_MAX 16384

typedef struct Names Names;

/* Borrows `fd`. A file that is empty, damaged or of another version gives an empty map. */
Names *names_open(int fd, size_t capacity);
void names_free(Names *names);

/* When the map is full, the name that was used longest ago is forgotten. Its address is the last to
 * be given out again. */
struct in_addr names_assign(Names *names, const char *name);
/* NULL if the address stands for no name now. Valid until the next names_assign. */
const char *names_find(Names *names, struct in_addr address);
