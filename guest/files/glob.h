#pragma once

#include <stdbool.h>

/* As fnmatch, part by part, where a part that is "**" stands for any number of parts. */
bool glob_matches(const char *pattern, const char *path);
