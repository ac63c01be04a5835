// The stand-in's runtime, which tensorrt.c includes. It exists only with "runtime" in STAND_IN. Whatever
// the model was, an engine gives the positive elements of its input x as y, whose size so depends on the data.

typedef struct {
    int rank;
    long sizes[8];
} Dims;

static bool allows_host_code;
static long input_count;
static float *input_values;
static void *allocator, *profiler;

static bool set_shape(Object *self, const char *name, Dims *dims) { return input_count = dims->sizes[0], true; }
static Dims open_shape(Object *self, const char *name) { return (Dims){1, {wants("static-input") && *name == 'x' ? 4 : -1}}; }
static void set_profiler(Object *self, void *given) { profiler = given; }
static bool set_address(Object *self, const char *name, float *values) { return (input_values = values); }
static bool set_allocator(Object *self, const char *name, void *given) { return (allocator = given); }

static bool enqueue(void) {
    if (wants("stuck-running")) hang();
    if (wants("unrunnable")) return say(1, "An illegal memory access was encountered"), false;
    if (profiler) {
        METHOD(profiler, 0, void (*)(void *, const char *, float))(profiler, "copy", 0.25);
        METHOD(profiler, 0, void (*)(void *, const char *, float))(profiler, "conv + relu", 0.75);
    }
    typedef float *(*Reallocate)(void *, const char *, void *, size_t);
    float *output = METHOD(allocator, 5, Reallocate)(allocator, "y", NULL, input_count * sizeof(float));
    Dims dims = {1, {0}};
    for (long index = 0; index < input_count; index++)
        if (input_values[index] > 0) output[dims.sizes[0]++] = input_values[index];
    METHOD(allocator, 6, void (*)(void *, const char *, Dims *))(allocator, "y", &dims);
    return true;
}

static void *context_methods[] = {
    [5] = set_profiler, [17] = one, [21] = set_shape, [22] = open_shape, [24] = set_address, [32] = set_allocator, [37] = enqueue,
};

static Object *create_context(void) { return object(context_methods, "", 0); }
static int two(void) { return 2; }
static const char *tensor_name(Object *self, int index) { return index ? "y" : "x"; }
static int mode(Object *self, const char *name) { return *name == 'x' ? 1 : 2; }
static const char *describe(void) {
    return "{\"Layers\": [{\"Name\": \"conv + relu\", \"Inputs\": [{\"Format/Datatype\": \"Half\"}]}, \"copy\"]}";
}
static void *inspector_methods[] = {[6] = describe};
static Object *create_inspector(void) { return object(inspector_methods, "", 0); }
static char refitted[256];
static Object *serialize_engine(void) { return object(memory_methods, refitted, strlen(refitted)); }
static void *engine_methods[] = {
    [4] = serialize_engine,
    [5] = create_context, [18] = create_inspector, [20] = zero, [21] = zero, [23] = mode, [30] = two, [31] = tensor_name,
};

static Object *deserialize(Object *self, const char *bytes, size_t count) {
    journal("deserialize");
    if (wants("unloadable")) return say(1, "Serialization assertion failed"), NULL;
    bool is_version_compatible = memmem(bytes, count, " on=13", 6);
    if (is_version_compatible && !allows_host_code)
        return say(1, "It has a lean runtime, and IRuntime::getEngineHostCodeAllowed() is false."), NULL;
    if (wants("plugin") && !has_plugins) return say(1, "A plugin is missing"), NULL;
    return object(engine_methods, "", 0);
}

static void allow_host_code(Object *self, bool is_allowed) { allows_host_code = is_allowed; }
static void *runtime_methods[] = {[3] = deserialize, [18] = registry, [21] = allow_host_code};

Object *createInferRuntime_INTERNAL(void *given, int version) {
    logger = given;
    has_plugins = allows_host_code = false;
    return wants("runtime") ? object(runtime_methods, "", 0) : NULL;
}

// A refitter lists one weight, w, and writes its first element into the engine. The engine's results stay as they are.
typedef struct {
    int type;
    const float *values;
    long count;
} Weights;

static int list_weights(Object *self, int size, const char **names) { return size ? (names[0] = "w", 1) : 1; }
static bool set_weights(Object *self, const char *name, Weights weights) {
    sprintf(refitted, "ftrt %s=%g of %ld", name, weights.values[0], weights.count);
    return weights.type == 0;
}
static bool refit(void) {
    if (wants("refitter-dies")) abort();
    if (wants("refitter-sticks")) hang();
    return journal("refit"), true;
}
static void *refitter_methods[] = {[4] = refit, [13] = set_weights, [14] = zero, [15] = list_weights};
Object *createInferRefitter_INTERNAL(void) { return object(refitter_methods, "", 0); }
