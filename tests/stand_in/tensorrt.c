// Poses as TensorRT 10.3 and its parser, to show how kiln handles a builder's faults. It builds
// nothing: its "engine" is a line of text with the settings that it was given.
//
// STAND_IN holds words that choose the faults, STAND_IN_VERSION another version, and
// STAND_IN_TACTIC a letter that a build adds to the timing cache. What happens is appended to the
// file STAND_IN_JOURNAL.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define METHOD(object, slot, type) ((type)(*(void ***)(object))[slot])

typedef struct Object {
    void **vtable;
    struct Object *impl;
    char text[256];
} Object;

static void *logger, *monitor;
static Object *timings;
static char settings[256];
static int level = 3;
static bool has_pattern;

static bool wants(const char *fault) { return getenv("STAND_IN") && strstr(getenv("STAND_IN"), fault); }

static void journal(const char *event) {
    FILE *file = fopen(getenv("STAND_IN_JOURNAL"), "a");
    fprintf(file, "%s %d\n", event, getpid());
    fclose(file);
}

static void say(int severity, const char *line) {
    METHOD(logger, 0, void (*)(void *, int, const char *))(logger, severity, line);
}

static void hang(void) {
    for (;;) pause();
}

static Object *object(void **vtable, const char *text, size_t size) {
    Object *made = calloc(1, sizeof *made);
    *made = (Object){vtable, made, ""};
    memcpy(made->text, text, size);
    return made;
}

static long zero(void) { return 0; }
static long one(void) { return 1; }
static char *data(Object *self) { return self->text; }
static size_t size(Object *self) { return strlen(self->text); }
static void *memory_methods[] = {[2] = data, [3] = size};
static Object *serialize(Object *self) { return object(memory_methods, self->text, size(self)); }

static void add_tactics(Object *cache, const char *letters) {
    for (; *letters; letters++)
        if (!strchr(cache->text, *letters)) strncat(cache->text, letters, 1);
}

static bool combine(Object *self, Object *other) {
    add_tactics(self, other->text);
    return true;
}

static void *cache_methods[] = {[2] = serialize, [3] = combine};

static Object *create_cache(Object *self, const char *bytes, size_t count) {
    if (count > 200 || (count && bytes[0] != '#')) return NULL;
    return count ? object(cache_methods, bytes, count) : object(cache_methods, "#", 1);
}

static bool use_cache(Object *self, Object *cache) { return (timings = cache); }
static void note(const char *name, long value) { sprintf(strchr(settings, 0), " %s=%ld", name, value); }
static void clear_flag(Object *self, int flag) { note("off", flag); }
static void set_flag(Object *self, int flag) { note("on", flag); }
static void set_dla_core(Object *self, int core) { note("dla", core); }
static void set_workspace(Object *self, int pool, size_t bytes) { note("workspace", bytes); }
static void set_hardware(Object *self, int kind) { note("hardware", kind); }
static void set_level(Object *self, int wanted) { level = wanted; }
static void set_monitor(Object *self, void *given) { monitor = given; }
static void set_verbosity(Object *self, int wanted) { note("verbosity", wanted); }
static void set_streams(Object *self, int count) { note("streams", count); }
static void embed(Object *self, const char **paths, int count) { note("embedded", count && !access(paths[0], R_OK)); }
static int all_sources(void) { return 31; }

static bool set_sources(Object *self, int mask) {
    note("sources", mask);
    return true;
}

static void *config_methods[] = {
    [10] = clear_flag, [11] = set_flag,      [18] = set_dla_core, [20] = zero,         [25] = zero,
    [38] = set_sources, [39] = all_sources,  [40] = create_cache, [41] = use_cache,    [43] = set_workspace,
    [47] = set_level,  [49] = set_hardware,  [56] = set_monitor,  [27] = set_verbosity, [51] = embed,
    [54] = set_streams,
};

// A builder and a runtime each have a registry. With "plugin", they fail unless theirs has loaded a library.
static bool has_plugins;

static void *load_library(Object *self, const char *path) {
    void *library = dlopen(path, RTLD_LAZY);
    return (has_plugins = library && dlsym(library, "getCreators")) ? library : NULL;
}

static void *registry_methods[] = {[10] = load_library};
static Object *registry(void) { return object(registry_methods, "", 0); }

static void leave_a_stray(void) {
    if (fork() == 0) {
        setsid();
        signal(SIGTERM, SIG_IGN);
        journal("stray");
        hang();
    }
}

static Object *build(void) {
    if (wants("ignore-sigterm")) signal(SIGTERM, SIG_IGN);
    if (wants("fork")) leave_a_stray();
    METHOD(monitor, 4, void (*)(void *, const char *, const char *, int))(monitor, "Timing tactics", NULL, 9);
    say(4, "Trying tactic 0x1");
    journal("build");
    if (wants("abort")) abort();
    if (wants("segfault") || (wants("pattern") && has_pattern)) *(volatile int *)NULL = 0;
    if (wants("out-of-memory")) raise(SIGKILL);
    if (wants("silent")) hang();
    if (wants("fail")) return say(1, "Could not find any implementation"), NULL;
    if (wants("plugin") && !has_plugins) return say(1, "A plugin is missing"), NULL;
    if (wants("slow")) sleep(1), journal("built");
    for (; wants("chatter"); usleep(1000)) say(4, "Still trying");
    for (; wants("endless") || (wants("costly") && level > 0); usleep(20000))
        if (!METHOD(monitor, 5, bool (*)(void *, const char *, int))(monitor, "Timing tactics", 0))
            return journal("cancelled"), NULL;

    Object *engine = object(memory_methods, "", 0);
    sprintf(engine->text, "ftrt level=%d%.100s timings=%.100s", level, settings, timings ? timings->text + 1 : "");
    if (timings && getenv("STAND_IN_TACTIC")) add_tactics(timings, getenv("STAND_IN_TACTIC"));
    return engine;
}

// With "layers", the network is a chain of these. Each is named after its result, as the parser does it.
static const char *results[] = {"a", "(Unnamed Layer* 1)", "b", "y"};
static void *tensor_methods[] = {[3] = data, [7] = zero};
static Object *tensor(int index) { return object(tensor_methods, results[index], strlen(results[index])); }
static int has_input(Object *self) { return self->text[0] > 0; }
static Object *input(Object *self) { return tensor(self->text[0] - 1); }
static Object *output(Object *self) { return tensor(self->text[0]); }
static void pin(Object *self) { note("pinned", self->text[0]); }
static void *layer_methods[] = {[5] = has_input, [6] = input, [7] = one, [8] = output, [10] = pin, [14] = zero};
static int count_layers(void) { return wants("layers") ? 4 : 0; }
static Object *layer(Object *self, char index) { return object(layer_methods, &index, 1); }
static void *network_methods[] = {[12] = count_layers, [13] = layer, [14] = zero, [16] = zero};

// With "vc-library", the model needs a plugin of NVIDIA's, whose library the parser looks up by its name.
static const char *vc_library;

static void find_vc_library(void) {
    struct link_map *map;
    void *library = dlopen("libnvinfer_vc_plugin.so.10", RTLD_LAZY);
    if (!library || dlinfo(library, RTLD_DI_LINKMAP, &map)) abort();
    vc_library = map->l_name;
}

static const char **used_libraries(Object *self, long *count) { return *count = !!vc_library, &vc_library; }

static bool parse(Object *self, const char *path) {
    static char model[1 << 20];
    size_t length = fread(model, 1, sizeof model, fopen(path, "rb"));
    has_pattern = memmem(model, length, "Softsign", 8) && memmem(model, length, "Softplus", 8);
    if (wants("vc-library")) find_vc_library();
    return true;
}

static void *parser_methods[] = {[1] = parse, [10] = used_libraries, [14] = zero};
static Object *create_config(void) { return object(config_methods, "", 0); }
static Object *create_plain(void) { return object(network_methods, "", 0); }
static void *builder_methods[] = {
    [5] = one, [7] = create_config, [8] = create_plain, [9] = create_plain, [14] = build, [19] = registry,
};

__attribute__((constructor)) static void load(void) {
    if (wants("stuck-loading")) journal("load"), hang();
}

int getInferLibVersion(void) { return getenv("STAND_IN_VERSION") ? atoi(getenv("STAND_IN_VERSION")) : 100300; }
int getNvOnnxParserVersion(void) { return 100; }
Object *createNvOnnxParser_INTERNAL(void) { return object(parser_methods, "", 0); }

Object *createInferBuilder_INTERNAL(void *given, int version) {
    logger = given;
    if (wants("resource") && !dlopen("libnvinfer_builder_resource.so.10.3.0", RTLD_LAZY))
        return say(1, dlerror()), NULL;
    return object(builder_methods, "", 0);
}

#include "runtime.c"
