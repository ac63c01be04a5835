// A library that registers nothing by itself, and has an empty list of plugins for a registry to ask for.

#include <stdio.h>

void setLoggerFinder(void *finder) {}

void *getCreators(int *count) {
    fclose(fopen("asked-for-creators", "w"));
    return *count = 0, NULL;
}

// The name that TensorRT 8.6 asks for. It is left out elsewhere, so that tests show the newer one is enough.
#ifdef OLDER_NAME
void *getPluginCreators(int *count) { return getCreators(count); }
#endif
