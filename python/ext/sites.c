/* A site is a file, a function's name and a line, so code that is compiled again and again makes no
 * new ones. Nothing here keeps a code object alive: each carries the numbers of its own sites.
 *
 * A graph can outlive the code that made it, so a site outlasts its last code too. Only when
 * MAX_IDLE sites are in that state is one reused, and its old number then describes nothing. */
#include "sites.h"

#if PY_VERSION_HEX < 0x030C0000
#define PyUnstable_Eval_RequestCodeExtraIndex _PyEval_RequestCodeExtraIndex
#define PyUnstable_Code_GetExtra _PyCode_GetExtra
#define PyUnstable_Code_SetExtra _PyCode_SetExtra
#endif

/* A site's number: the highest bit, then a count of its entry's reuses, then the entry's index. */
enum { MAX_IDLE = 4096, INDEX_BITS = 20, INDEX_MASK = (1 << INDEX_BITS) - 1 };
static const tl_site host_bit = 1u << 31;

typedef struct {
    PyObject *place; /* (file, line, name) */
    tl_site site;
    int users; /* instructions of living code */
} entry;

static entry *entries;
static int entry_count, entry_capacity, idle_count;
static PyObject *index_of_place;

/* What a code object carries. */
typedef struct {
    int count;
    tl_site *sites; /* for each instruction; zero until it is needed */
} code_sites;

static Py_ssize_t extra_index;

static void forget_code(void *extra)
{
    code_sites *known = extra;
    if (!known)
        return;
    for (int i = 0; i < known->count; i++)
        if (known->sites[i])
            idle_count += --entries[known->sites[i] & INDEX_MASK].users == 0;
    free(known->sites);
    free(known);
}

int prepare_sites(void)
{
    extra_index = PyUnstable_Eval_RequestCodeExtraIndex(forget_code);
    if (extra_index < 0) {
        PyErr_SetString(PyExc_ImportError, "code objects have no room left for tallow's data");
        return -1;
    }
    return (index_of_place = PyDict_New()) ? 0 : -1;
}

/* Takes the idle entries in turn, so that the one reused is usually the oldest. */
static entry *reused_entry(void)
{
    static int hand;
    while (entries[hand].users > 0)
        hand = (hand + 1) % entry_count;
    entry *idle = &entries[hand];
    hand = (hand + 1) % entry_count;
    if (idle->place && PyDict_DelItem(index_of_place, idle->place))
        return NULL;
    Py_CLEAR(idle->place);
    idle->site = (idle->site + (1u << INDEX_BITS)) | host_bit;
    return idle;
}

/* Idle, and with no place yet. */
static entry *vacant_entry(void)
{
    if (idle_count >= MAX_IDLE)
        return reused_entry();
    if (entry_count == INDEX_MASK)
        return NULL;
    if (entry_count == entry_capacity) {
        int capacity = 2 * entry_capacity + 64;
        entry *moved = realloc(entries, (size_t)capacity * sizeof *moved);
        if (!moved)
            return NULL;
        entries = moved;
        entry_capacity = capacity;
    }
    idle_count++;
    entries[entry_count] = (entry){.site = host_bit | (tl_site)entry_count};
    return &entries[entry_count++];
}

static entry *entry_for(PyObject *place)
{
    PyObject *index = PyDict_GetItem(index_of_place, place);
    if (index)
        return &entries[PyLong_AsLong(index)];
    entry *vacant = vacant_entry();
    index = vacant ? PyLong_FromSsize_t(vacant - entries) : NULL;
    bool is_listed = index && PyDict_SetItem(index_of_place, place, index) == 0;
    Py_XDECREF(index);
    if (!is_listed)
        return NULL;
    vacant->place = Py_NewRef(place);
    return vacant;
}

/* Where `code` keeps the site of one instruction; NULL when memory is short. */
static tl_site *room_for_site(PyCodeObject *code, code_sites *known, int instruction)
{
    if (!known) {
        known = calloc(1, sizeof *known);
        if (!known || PyUnstable_Code_SetExtra((PyObject *)code, extra_index, known)) {
            free(known);
            return NULL;
        }
    }
    if (instruction >= known->count) {
        int count = 2 * instruction + 1;
        tl_site *sites = realloc(known->sites, (size_t)count * sizeof *sites);
        if (!sites)
            return NULL;
        memset(sites + known->count, 0, (size_t)(count - known->count) * sizeof *sites);
        *known = (code_sites){count, sites};
    }
    return &known->sites[instruction];
}

static tl_site new_site(PyCodeObject *code, code_sites *known, int offset)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    tl_site *room = room_for_site(code, known, offset / 2);
    /* Plain strings, since a subclass's hash would be Python code. */
    PyObject *place =
        Py_BuildValue("(NiN)", PyUnicode_FromObject(code->co_filename),
                      PyCode_Addr2Line(code, offset), PyUnicode_FromObject(code->co_name));
    entry *found = room && place ? entry_for(place) : NULL;
    if (found) {
        idle_count -= found->users++ == 0;
        *room = found->site;
    }
    Py_XDECREF(place);
    PyErr_Restore(type, value, traceback);
    return found ? found->site : UNKNOWN_SITE;
}

tl_site site_at(PyCodeObject *code, int offset)
{
    void *extra = NULL;
    PyUnstable_Code_GetExtra((PyObject *)code, extra_index, &extra);
    code_sites *known = extra;
    offset = Py_MAX(offset, 0);
    int instruction = offset / 2;
    bool is_known = known && instruction < known->count && known->sites[instruction];
    return is_known ? known->sites[instruction] : new_site(code, known, offset);
}

void describe_site(tl_site site, char *text, size_t capacity)
{
    if (Py_IsFinalizing())
        return;
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    /* Reading the source runs Python code, which may call tallow and so clear its error. */
    tl_error *pending = tl_retain(tl_last_error());

    int index = (int)(site & INDEX_MASK);
    PyObject *place =
        index < entry_count && entries[index].site == site ? entries[index].place : NULL;
    PyObject *description =
        place ? call_package("tallow._errors", "describe_line", "O", place) : NULL;
    if (description)
        snprintf(text, capacity, "%s", PyBytes_AS_STRING(description));
    Py_XDECREF(description);

    tl_restore_error(pending);
    tl_release(pending);
    PyErr_Restore(type, value, traceback);
    PyGILState_Release(gil);
}
