#include "api/native/areas.h"

const RouteArea file_area = {"files", (const Route[]){{0}}, (const Schema[]){{0}}};
