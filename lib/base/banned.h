/* Forced into every translation unit: calls that are too easy to get wrong do not compile. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#undef sprintf
#undef vsprintf
#undef strcpy
#undef strcat
#undef strncpy
#undef strncat

#define sprintf(...) sprintf_is_banned
#define vsprintf(...) vsprintf_is_banned
#define strcpy(...) strcpy_is_banned
#define strcat(...) strcat_is_banned
#define strncpy(...) strncpy_is_banned
#define strncat(...) strncat_is_banned
#define strtok(...) strtok_is_banned
#define atoi(...) atoi_is_banned
#define atol(...) atol_is_banned
#define system(...) system_is_banned
#define popen(...) popen_is_banned
